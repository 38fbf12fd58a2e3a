"""Rules on the source code that import-linter cannot express. No module of src/ is imported."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "src" / "hibermimo"

# These may ask which engine made a fit. Other code asks for the data that it needs.
FIT_ENGINE_FILES = {
    "fitting/draws.py",  # a posterior sample, or draws about a maximum
    "fitting/fit.py",  # the type of the engine's result selects its assessment
    "fitting/migrations.py",  # the default priors of a stored fit
    "report/engine_text.py",  # each engine's sentences and pages
}
# These may ask which engine is to make one.
METHOD_SELECTION_FILES = {
    "engines/registry.py",
    "engines/stan/chains.py",  # Stan's algorithm
    "study/models.py",  # the keys that each method accepts
}
# These read the declared capabilities, to validate a study or to plan its jobs before any fit.
CAPABILITY_FILES = {
    "data/roles.py",
    "examples/scholarship/roles.py",
    "model/methods.py",
    "model/priors.py",
    "pipeline/plan.py",
    "pipeline/resources.py",
    "study/latent_classes.py",
    "study/models.py",
    "fitting/migrations.py",  # the exception: an old fit's model.json does not list its priors
}
FORMAT_VERSION_FILES = {"fitting/migrations.py", "fitting/record.py"}

ENGINE_TYPE = re.compile(r"\w*Engine|(Chain|Maximum)Result|\w+Inference")
FORMAT_VERSION = re.compile(r"format[_ ]version|\bformats? \d\b(?![.,]\d)", re.IGNORECASE)


@pytest.fixture(scope="module")
def sources():
    """The text of each module, by its path within the package."""
    return {
        path.relative_to(PACKAGE_DIRECTORY).as_posix(): path.read_text(encoding="utf-8")
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }


@pytest.fixture(scope="module")
def trees(sources):
    return {name: ast.parse(source) for name, source in sources.items()}


def get_identifier(node):
    """Return `x` for the expressions `x`, `a.x`, `a["x"]` and `getattr(a, "x")`, or else ""."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
            return name
    return ""


def is_method(node):
    return get_identifier(node) == "method"


def is_engine_test(node):
    """Return whether `node` depends on a method's name, an engine's type or a missing maximum."""
    match node:
        case ast.Compare(left=left, comparators=[ast.Constant(value=None)]):
            return get_identifier(left) in ("maximum", "_point")
        case ast.Compare(left=left, comparators=comparators):
            # A comparison of two models' methods names neither.
            return {is_method(operand) for operand in (left, *comparators)} == {True, False}
        case ast.Subscript(slice=key) | ast.Match(subject=key):
            return is_method(key)
        case ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]):
            return is_method(key)
        case ast.Call(func=ast.Attribute(value=value, attr="startswith" | "endswith" | "isin")):
            return is_method(value)
        case ast.MatchClass(cls=types) | ast.Call(func=ast.Name(id="isinstance"), args=[_, types]):
            return any(ENGINE_TYPE.fullmatch(get_identifier(part)) for part in ast.walk(types))
    return False


def has_engine_test(tree):
    return any(map(is_engine_test, ast.walk(tree)))


def has_capability_access(tree):
    return any(
        get_identifier(node) in ("capabilities", "METHODS") and not is_assignment_target(node)
        for node in ast.walk(tree)
    )


def is_assignment_target(node):
    return isinstance(getattr(node, "ctx", None), ast.Store)


def find_duplicate_classes(trees):
    """Return the class names that are defined more than once, at any depth."""
    counts = Counter(
        node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    )
    return {name for name, count in counts.items() if count > 1}


def test_only_listed_files_test_the_engine(trees):
    actual = {name for name, tree in trees.items() if has_engine_test(tree)}
    assert actual == FIT_ENGINE_FILES | METHOD_SELECTION_FILES
    assert len(FIT_ENGINE_FILES) <= 5


def test_only_listed_files_read_capabilities(trees):
    assert {name for name, tree in trees.items() if has_capability_access(tree)} == CAPABILITY_FILES


def test_class_names_are_unique(trees):
    assert not find_duplicate_classes(trees.values())


def test_only_listed_files_mention_a_format_version(sources):
    actual = {name for name, source in sources.items() if FORMAT_VERSION.search(source)}
    assert actual == FORMAT_VERSION_FILES


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('fit.record.method == "ml"', True),
        ('spec["method"] not in SAMPLERS', True),
        ("TEXTS[spec.method]", True),
        ("TEXTS.get(spec.method)", True),
        ('spec.method.startswith("m")', True),
        ('match spec.method:\n case "ml": pass', True),
        ("match result:\n case ChainResult(): pass", True),
        ("isinstance(result, results.MaximumResult | None)", True),
        ("isinstance(draws.inference, LikelihoodInference)", True),
        ("result.maximum is None", True),
        ("first.method != second.method", False),
        ('f"Fit by {record.method}"', False),
        ("record.log_likelihood is None", False),
    ],
)
def test_engine_tests_are_detected(source, expected):
    assert has_engine_test(ast.parse(source)) == expected


@pytest.mark.parametrize(
    "source", ["spec.capabilities.has_chains", "METHODS[name]", 'getattr(spec, "capabilities")']
)
def test_capability_access_is_detected(source):
    assert has_capability_access(ast.parse(source))


def test_duplicate_classes_are_detected():
    sources = ["class A: pass\nclass B: pass", "def build():\n class A: pass"]
    assert find_duplicate_classes(map(ast.parse, sources)) == {"A"}


@pytest.mark.parametrize("source", ["record.format_version", "FORMAT_VERSION", "# as in format 1"])
def test_format_versions_are_detected(source):
    assert FORMAT_VERSION.search(source)
