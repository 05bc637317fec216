"""Pretrained networks: encoders, embeddings, and Hugging Face and spaCy models."""
