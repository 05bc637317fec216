"""Lists the packages. All other metadata is in setup.cfg."""

from setuptools import find_packages, setup

# The repository's root is the tagger project. A wheel holds it beside the other templates.
TAGGER_TEMPLATE = "spacy_weak.templates.tagger"

setup(
    packages=[*find_packages(include=["spacy_weak", "spacy_weak.*"]), TAGGER_TEMPLATE],
    package_dir={"spacy_weak": "spacy_weak", TAGGER_TEMPLATE: "."},
)
