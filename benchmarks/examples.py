"""What five examples of each label add as a source.

Nothing is fine-tuned. For spans the score is the label model's F1. For classes it is the accuracy
of a logistic regression on the frozen encoder, which learns from the label model.
Examples never come from the test split, which is scored.
"""

import numpy as np
import spacy
from sklearn.linear_model import LogisticRegression

from spacy_weak.ml.embeddings import Embeddings
from spacy_weak.ml.layers import DEFAULT_ENCODER
from spacy_weak.ml.words import split_words
from spacy_weak.models.classes.decisions import stack_probabilities
from spacy_weak.tokens.posterior import UNVOTED

from .classes import ClassSet
from .report import make_parser, print_table
from .span_data import VoteSet
from .word_lists import list_mentions, sample_distinct


class ClassBenchmark:
    sets = ("youtube", "sms", "trec", "chemprot")
    source, aggregator = "weak_similar_texts", "weak_naive_bayes"

    def __init__(self, directory, nlp):
        data = ClassSet(directory, nlp)
        self.rows, self.labels, self.sources = data.rows, data.labels, data.sources
        self.docs, self.gold_labels = data.make_docs(), data.gold
        self.vectors = Embeddings(DEFAULT_ENCODER).embed_texts(
            [split_words(x)[0] for x in self.docs]
        )

    def list_examples(self, rows, label):
        return [row["text"] for row in rows if row["gold"] == label]

    def compute_score(self, model, test_mask):
        (posterior,) = model.estimator.predict(model.read(self.docs))
        class_probabilities = stack_probabilities([posterior], self.labels)
        label = class_probabilities.argmax(1)
        weight = class_probabilities.max(1) * (posterior.status != UNVOTED)
        train_mask = (weight > 0) & ~test_mask
        head = LogisticRegression(alpha=0.1, tol=1e-3).fit(
            self.vectors[train_mask], label[train_mask], weight[train_mask]
        )
        return 100 * head.score(self.vectors[test_mask], self.gold_labels[test_mask])


class SpanBenchmark:
    sets = ("wikigold", "laptop", "restaurants", "ncbi")
    source, aggregator = "weak_similar_phrases", "weak_hmm"

    def __init__(self, directory, nlp):
        self.data = data = VoteSet.load(directory)
        if directory.name == "ncbi":  # its training split would take most of the time
            data.rows = [row for row in data.rows if row["split"] != "train"]
        self.rows, self.labels = data.rows, data.meta["labels"]
        self.sources = data.meta["standard_sources"]
        self.docs = data.make_docs(nlp.vocab, self.sources)

    list_examples = staticmethod(list_mentions)

    def compute_score(self, model, test_mask):
        docs = model.pipe(self.docs)
        predicted = [[(x.start, x.end, x.label_) for x in doc.spans[model.name]] for doc in docs]
        return self.data.compute_f1(predicted, ["test"])


def measure_scores(task, nlp, draws: int) -> dict[str, float]:
    test_mask = np.array([row["split"] == "test" for row in task.rows])
    pool = np.flatnonzero(~test_mask).tolist()

    def fit_aggregator(sources):
        model = nlp.create_pipe(task.aggregator, config={"labels": task.labels, "sources": sources})
        return model.fit(task.docs)

    def score_with_examples(seed):
        source.clear()
        rows = [task.rows[index] for index in pool]
        source.add_examples(
            {x: sample_distinct(task.list_examples(rows, x), 5, seed) for x in task.labels}
        )
        list(source.pipe(task.docs, batch_size=10_000))
        return task.compute_score(fit_aggregator([*task.sources, source.name]), test_mask)

    source = nlp.create_pipe(task.source)
    return {
        "rules": task.compute_score(fit_aggregator(task.sources), test_mask),
        "+ 5 examples a label": np.mean(list(map(score_with_examples, range(draws)))),
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--only", choices=["classes", "spans"])
    arguments = parser.parse_args()
    nlp = spacy.blank("en")
    for task_name, task in (("classes", ClassBenchmark), ("spans", SpanBenchmark)):
        if arguments.only not in (None, task_name):
            continue
        rows: dict[str, dict] = {}
        for name in task.sets:
            data = task(arguments.data / "votes" / task_name / name, nlp)
            for row, score in measure_scores(data, nlp, arguments.draws).items():
                rows.setdefault(row, {})[name] = score
        print_table(rows)


if __name__ == "__main__":
    main()
