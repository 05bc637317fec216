title: "A text classifier from labelling functions"
description: >-
  Runs the labelling functions of configs/labeller.cfg on raw texts, merges their votes, and
  trains spaCy's `textcat` on the result. It leaves the classifier in training/model-best.

vars:
  # Your texts: .txt, .jsonl, .csv, .tsv or .spacy, or a folder of them.
  texts: "assets/texts.jsonl"
  # Gold documents, only to measure with. Set this to "" if you have none.
  dev: "assets/dev.jsonl"
  # Gold documents to learn from. They anchor the label model and join the training data.
  gold: ""
  lang: "en"
  labeller: "configs/labeller.cfg"
  code: "scripts/functions.py"
  # The model is first saved after `eval_frequency` steps, so give it at least as many.
  max_steps: 20000
  n_process: 1
  name: "weak_textcat"
  version: "0.0.0"

directories: ["corpus", "training", "metrics", "packages", "reports"]

workflows:
  all: ["annotate", "aggregate", "export", "train", "evaluate", "report"]

# The first steps list no `deps`: they work out for themselves which shards are up to date,
# whichever files the rules read.
commands:
  - name: "annotate"
    help: "Run the labelling functions on the texts"
    script:
      - 'python -m spacy weak annotate "${vars.labeller}" "${vars.texts}" corpus/annotated --code "${vars.code}" --set nlp.lang=${vars.lang} --n-process ${vars.n_process}'

  - name: "aggregate"
    help: "Fit the label model and merge the votes"
    script:
      - 'python -m spacy weak aggregate "${vars.labeller}" corpus/annotated corpus/aggregated --save training/labeller --gold "${vars.gold}" --code "${vars.code}" --set nlp.lang=${vars.lang} --n-process ${vars.n_process}'

  - name: "export"
    help: "Write the training data, and hold a tenth of it out to stop training with"
    script:
      - 'python -m spacy weak export corpus/aggregated corpus/train --held-out corpus/held_out.spacy --gold "${vars.gold}"'

  - name: "train"
    help: "Train the classifier"
    script:
      - 'python -m spacy train configs/textcat.cfg --output training --paths.train corpus/train --paths.dev corpus/held_out.spacy --nlp.lang ${vars.lang} --training.max_steps ${vars.max_steps}'
    deps: ["configs/textcat.cfg", "corpus/train", "corpus/held_out.spacy"]
    outputs: ["training/model-best"]

  - name: "evaluate"
    help: "Score the classifier on the dev set"
    script:
      - 'python -m spacy weak evaluate training/model-best "${vars.dev}" --output metrics/model.json'
    deps: ["training/model-best"]

  - name: "report"
    help: "Write reports/report.html. After editing a rule, run this alone to see the effect"
    script:
      - 'python -m spacy weak report "${vars.labeller}" "${vars.texts}" reports/report.html --cache corpus/annotated --gold "${vars.dev}" --fit-gold "${vars.gold}" --code "${vars.code}" --set nlp.lang=${vars.lang}'

  - name: "package"
    help: "Build an installable package of the classifier"
    script:
      - 'python -m spacy package training/model-best packages --name ${vars.name} --version ${vars.version} --build wheel --force'
    deps: ["training/model-best"]
    outputs_no_cache: ["packages"]
