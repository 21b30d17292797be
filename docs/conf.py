"""Build the manual as a site: sphinx-build -W docs site. It needs the docs extra."""

import sys
from pathlib import Path

import gradless

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = html_title = "gradless"
release = gradless.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "plain_markdown",
    "reference",
]

myst_heading_anchors = 6
myst_enable_extensions = ["strikethrough"]
smartquotes = False  # It would turn the hyphens of --check into a dash.

default_role = "literal"
autodoc_typehints = "none"  # The docstrings give the types in words.
autodoc_member_order = "groupwise"
autosummary_generate = False
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = html_use_index = html_domain_indices = False
