"""An encoder with random weights that trains in a second or two."""

from string import ascii_lowercase, digits, punctuation


def make_tiny_encoder(directory, words=()):
    """Save the encoder and return its path. Words that are not in `words` split into letters."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = ascii_lowercase + digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *punctuation, *words]
    pieces = [*dict.fromkeys(pieces), *("##" + letter for letter in letters)]
    BertTokenizer({piece: index for index, piece in enumerate(pieces)}).save_pretrained(directory)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(pieces),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=128,
        initializer_range=0.1,
    )
    BertModel(config).save_pretrained(directory)
    return str(directory)
