"""The package's architecture and naming rules, checked on its syntax trees."""

import ast
import re
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from spacy_weak.task import list_tasks

PACKAGE = Path(__file__).parents[1] / "spacy_weak"
# A module may import from its own directory and from earlier layers.
LAYERS = [
    "errors",
    "util",
    "tokens",
    "ty",
    "task",
    "scorer",
    "models etf ml",
    "matcher",
    "functions llm corpus",
    "lang training analysis",
    "pipeline",
    "tasks runs",
    "workbench",
    "cli",
    "__init__",
]
# Receivers whose `attrs` are those of an `Aggregate` or of a Thinc model.
OTHER_ATTRS_OWNER = re.compile(r"(aggregates?|model|layer|node|encoder)(\[[^]]*\]|\(.*\))?$")
METAPHORS = """
    alike anchor apart aside ballot belief believed blend card claim closeness committee complaint
    departure dilution doubt doubtful electable encounter exam experience fate feeder folder glance
    grounded habit headline hiding home invented judge lesson likeness luck merit objection opener
    opening outcome overlooked overrule pace panel passage patience place poke purpose refuse
    resemblance rival scorecard seconded sharer sharing ship shipped silence silent skill spell
    spelt stamp stance standing stray stretch student sure sureness syllabus tally taught teach
    telling trait trust truth turnout twin usual vague verdict voice wanted weighed wording worth
"""
DOCUMENTED_NAMES = {"Ballots", "exam", "suggest_wordings", "trust", "worth_labelling"}
VERBS = """
    accept accepts acquire add adjust advance aggregate align allocate allows analyze annotate
    append apply as assert assign attach backprop begin bind bootstrap build cache call can cancel
    cast charge check choose chunk clamp classify clean clear clip clone close collect combine
    commit compare compile complete compose compute concatenate configure connect contains convert
    copy count covers create crop decide decode decorate deduplicate define delete describe
    deserialize detach detect disable discard dispatch download draw drop dump edit embed emit
    enable encode ensure escape estimate evaluate exchange exclude execute exists expand explain
    export extend extract fetch fill filter finalize find fingerprint finish fit flush fold format
    forward from generate get group handle has hash import index infer init initialize insert
    install invalidate is isolate iter iterate join label limit list load locate log lookup make
    map mark mask match matches measure merge migrate move needs normalize notify observe open
    overlaps pack pad paginate parse partition patch pipe plan poll pool pop post predict prepare
    preprocess preview print process propose prune publish put quote raise rank read record redact
    reduce refine refit refresh register reject release reload remove rename render repair repeat
    replace report request require requires rescale reserve reset resolve restore retry rewrite
    round run sample save scale scan score search select send serialize serve set should shuffle
    simulate skip slice sort spawn split stack start stop store strip submit substitute suggest sum
    summarize supports swap sync take time to tokenize train transform translate traverse trim
    truncate try undo unpack unquote unwrap update upgrade use uses validate verify visit vote wait
    walk warn watch wrap write
"""
MAX_VERBLESS_FRACTION = 0.2
FUNCTION_TYPES = ast.FunctionDef, ast.AsyncFunctionDef


@cache
def parse_modules():
    """Return the syntax trees by module, such as "tokens.gold". Project templates are user code."""
    return {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in sorted(PACKAGE.rglob("*.py"))
        if not path.is_relative_to(PACKAGE / "templates")
    }


def iter_nodes(node_types):
    for module, tree in parse_modules().items():
        yield from ((module, node) for node in ast.walk(tree) if isinstance(node, node_types))


def iter_layer_imports():
    """Yield (module, its layer, the imported layer) for each import from another layer.

    This covers relative, absolute and lazy imports, at any depth.
    """
    layers = " ".join(LAYERS).split()
    for module, node in iter_nodes((ast.Import, ast.ImportFrom)):
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            parent = f"spacy_weak.{module}".rpartition(".")[0]
            base = resolve_name("." * node.level + (node.module or ""), parent)
            names = [f"{base}.{name}" for name in names]
        for package, target, *_ in (f"{name}.".split(".") for name in names):
            source, target = module.split(".")[0], target if target in layers else "__init__"
            if package == "spacy_weak" and target != source:
                yield module, source, target


def is_task_comparison(node, task_names):
    """Return True for `x == "spans"`, `x in ("spans", ...)` and `case "spans"`. The forms
    `"spans" in record` and `key == "spans"` test for a record's key."""
    if isinstance(node, ast.MatchValue):
        operands = [node.value]
    elif isinstance(node.ops[0], ast.Eq | ast.NotEq):
        operands = [] if ast.unparse(node.left) == "key" else [node.left, *node.comparators]
    else:
        operands = getattr(node.comparators[0], "elts", [])
    return any(isinstance(x, ast.Constant) and x.value in task_names for x in operands)


def split_words(name):
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def test_layers_cover_every_module():
    assert {module.split(".")[0] for module in parse_modules()} == set(" ".join(LAYERS).split())


def test_imports_point_to_earlier_layers():
    rank = {name: index for index, names in enumerate(LAYERS) for name in names.split()}
    violations = [
        f"{module} imports {target}"
        for module, source, target in iter_layer_imports()
        if rank[target] >= rank[source]
    ]
    assert violations == []


def test_tasks_are_imported_by_no_other_layer():
    assert [module for module, _, target in iter_layer_imports() if target == "tasks"] == []


def test_span_group_attrs_are_used_only_in_tokens_and_shards():
    uses = [
        (module, node)
        for module, node in iter_nodes(ast.Attribute)
        if node.attr == "attrs" and not OTHER_ATTRS_OWNER.search(ast.unparse(node.value))
    ]
    uses += [
        (module, node)
        for module, node in iter_nodes(ast.Call)
        if ast.unparse(node.func) == "SpanGroup" and any(x.arg == "attrs" for x in node.keywords)
    ]
    violations = [
        f"{module}:{node.lineno} {ast.unparse(node)}"
        for module, node in uses
        if not module.startswith("tokens.") and module != "corpus.shards"
    ]
    assert violations == []


def test_task_names_are_compared_only_in_tasks_and_migrations():
    task_names = {name for task in list_tasks() for name in (task.name, task.kind)}
    in_migrations = {
        node
        for module, function in iter_nodes(FUNCTION_TYPES)
        if "migrat" in f"{module}.{function.name}"
        for node in ast.walk(function)
    }
    violations = [
        f"{module}:{node.lineno} {ast.unparse(node)}"
        for module, node in iter_nodes((ast.Compare, ast.MatchValue))
        if not module.startswith("tasks.") and node not in in_migrations
        if is_task_comparison(node, task_names)
    ]
    assert violations == []


def test_class_and_function_names_have_no_metaphors():
    metaphors = set(METAPHORS.split())
    violations = [
        f"{module}.{node.name}"
        for module, node in iter_nodes((ast.ClassDef, *FUNCTION_TYPES))
        if node.name not in DOCUMENTED_NAMES
        if any({word, word.removesuffix("s")} & metaphors for word in split_words(node.name))
    ]
    assert violations == []


def test_function_names_mostly_start_with_a_verb():
    names = [
        node.name
        for _, node in iter_nodes(FUNCTION_TYPES)
        if not node.name.startswith("__")
        if not any(re.search("property|setter", ast.unparse(x)) for x in node.decorator_list)
    ]
    verbs = set(VERBS.split())
    verbless = [name for name in names if name.strip("_").split("_")[0] not in verbs]
    assert len(verbless) / len(names) <= MAX_VERBLESS_FRACTION, sorted(set(verbless))
