title: "A text classifier from labelling functions"
description: >-
  Runs the labelling functions of configs/labeller.cfg on raw texts, merges their votes, and
  trains a classifier on the result. It leaves the classifier in training/model-best, and the
  rules together with the classifier in training/pipeline.

vars:
  # Your texts: .txt, .jsonl, .csv, .tsv or .spacy, or a folder of them.
  texts: "assets/texts.jsonl"
  # The key or column that has the text.
  text_key: "text"
  # Gold documents, only to measure with. Set this to "" if you have none.
  dev: "assets/dev.jsonl"
  # Gold documents to learn from. They fine-tune the model and fit the combiner.
  # `spacy weak serve` adds to this file, which starts empty.
  gold: "assets/gold.jsonl"
  lang: "en"
  labeller: "configs/labeller.cfg"
  code: "scripts/functions.py"
  # The pretrained encoder: a name on the model hub, or a folder, written with forward slashes.
  # With "", or without the `transformers` extra, the model is spaCy's own small network.
  encoder: "sentence-transformers/all-MiniLM-L6-v2"
  # Training ends after a few passes, or at the budget `max_words` in configs/classifier.cfg, or here.
  max_steps: 20000
  seed: 0
  # 0 trains on the first GPU, and -1 on the CPU.
  gpu_id: -1
  n_process: 1
  # What the steps `apply` and `optimize` load, such as training/model-best.
  model: "training/pipeline"
  # The output of `apply`: .jsonl, .csv or .spacy.
  predictions: "predictions.jsonl"
  name: "weak_textcat"
  version: "0.0.0"

directories: ["corpus", "training", "metrics", "packages", "reports"]

workflows:
  all: ["aggregate", "train", "combine", "report", "evaluate"]

# No step lists `outputs`, so spaCy skips none. The first steps work out for themselves what they
# can reuse, whichever files the rules read.
commands:
  - name: "annotate"
    help: "Run the labelling functions, and count their votes"
    script:
      - 'python -m spacy weak annotate "${vars.labeller}" "${vars.texts}" corpus/annotated --text-key "${vars.text_key}" --code "${vars.code}" --set nlp.lang=${vars.lang} --n-process ${vars.n_process}'

  - name: "aggregate"
    help: "Run the labelling functions, fit the label model and merge the votes"
    script:
      - 'python -m spacy weak aggregate "${vars.labeller}" "${vars.texts}" corpus/aggregated --cache corpus/annotated --save training/labeller --text-key "${vars.text_key}" --code "${vars.code}" --set nlp.lang=${vars.lang} --n-process ${vars.n_process}'

  - name: "train"
    help: "Train the classifier on the merged votes, then fine-tune it on the gold"
    script:
      - 'python -m spacy weak train configs/classifier.cfg --output training --paths.train corpus/aggregated --paths.gold "${vars.gold}" --paths.text_key "${vars.text_key}" --paths.encoder "${vars.encoder}" --nlp.lang ${vars.lang} --training.max_steps ${vars.max_steps} --system.seed ${vars.seed} --gpu-id ${vars.gpu_id}'
    deps: ["corpus/aggregated"]

  - name: "combine"
    help: "Save the rules, the label model and the classifier as one pipeline"
    script:
      - 'python -m spacy weak combine training/labeller training/model-best corpus/aggregated training/pipeline --gold "${vars.gold}" --text-key "${vars.text_key}" --code "${vars.code}"'
    deps: ["training/labeller", "training/model-best"]

  - name: "report"
    help: "Write reports/report.html. After editing a rule, run this alone to see the effect"
    script:
      - 'python -m spacy weak report "${vars.labeller}" "${vars.texts}" reports/report.html --cache corpus/annotated --gold "${vars.dev}" --fit-gold "${vars.gold}" --text-key "${vars.text_key}" --code "${vars.code}" --set nlp.lang=${vars.lang}'

  - name: "evaluate"
    help: "Compare the plain vote, the label model, the classifier and the pipeline"
    script:
      - 'python -m spacy weak evaluate training/model-best "${vars.dev}" --beside training/pipeline --texts corpus/aggregated --output metrics/model.json --text-key "${vars.text_key}" --code "${vars.code}"'
    deps: ["training/model-best", "training/pipeline"]

  - name: "apply"
    help: "Write the predictions of `model` on `texts` to the file `predictions`"
    script:
      - 'python -m spacy weak apply "${vars.model}" "${vars.texts}" "${vars.predictions}" --text-key "${vars.text_key}" --code "${vars.code}" --n-process ${vars.n_process}'

  - name: "optimize"
    help: "Write training/optimized, a copy of `model` that runs without PyTorch"
    script:
      - 'python -m spacy weak optimize "${vars.model}" training/optimized --texts "${vars.texts}" --text-key "${vars.text_key}" --code "${vars.code}"'

  - name: "package"
    help: "Build wheels of the classifier, of the pipeline and, after optimize, of the optimized copy"
    script:
      - 'python -m spacy weak package training/model-best packages --name "${vars.name}" --version "${vars.version}"'
      - 'python -m spacy weak package training/pipeline packages --name "${vars.name}_pipeline" --version "${vars.version}" --code "${vars.code}"'
      - 'python -m spacy weak package training/optimized packages --name "${vars.name}_optimized" --version "${vars.version}" --code "${vars.code}" --if-newer-than "${vars.model}"'
    deps: ["training/model-best", "training/pipeline"]

  - name: "export"
    help: "Write training data for spaCy's own components, and hold a tenth of it out to stop training with"
    script:
      - 'python -m spacy weak export corpus/aggregated corpus/train --held-out corpus/held_out.spacy --gold "${vars.gold}"'

  - name: "train_textcat"
    help: "After export: train and score spaCy's own `textcat`, which loads without this package"
    script:
      - 'python -m spacy weak train configs/textcat.cfg --output training --paths.train corpus/train --paths.dev corpus/held_out.spacy --training.before_to_disk.keep_scores false --nlp.lang ${vars.lang} --training.max_steps ${vars.max_steps}'
      - 'python -m spacy weak evaluate training/model-best "${vars.dev}" --fit-gold "${vars.gold}" --output metrics/model.json --text-key "${vars.text_key}"'
    deps: ["corpus/train", "corpus/held_out.spacy"]
