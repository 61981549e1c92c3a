"""Sphinx's settings for the site that build.py assembles."""

import builtins
import re

from sphinx.addnodes import pending_xref

import reglue

project = "reglue"
release = reglue.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
smartquotes_action = "D"  # dashes only: a quoted value in a docstring is code
toc_object_entries_show_parents = "hide"

python_maximum_signature_line_length = 100
napoleon_numpy_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"  # it uses the reader's own fonts, and no other host
html_title = f"reglue {release}"
html_show_copyright = False
html_show_sourcelink = False
html_copy_source = False


def unlink_builtins(app, document):
    """Or the annotation `type` would link to KVStore.type, and `slice` to the operator."""
    for link in list(document.findall(pending_xref)):
        if link["refdomain"] == "py" and link["reftype"] == "class" and hasattr(builtins, link["reftarget"]):
            link.replace_self(link.children)


CODE = r"``[\s\S]*?``|>>>(?:.+\n?)+|::\n\n(?: +.+\n?)+"
MARKUP = r"(?<=\S )\*(?=\w)|(?<=\()\*(?=\w)|(?<=[^\W_])_\b"


def escape_markup(app, what, name, thing, options, lines):
    """Docstrings are written for help(), where `(batch, *sizes)` is a shape and `dense0_` is a prefix."""
    lines[:] = re.sub(f"({CODE})|{MARKUP}", lambda found: found[1] or f"\\{found[0]}", "\n".join(lines)).split("\n")


def setup(app):
    app.connect("autodoc-process-docstring", escape_markup, priority=400)  # before Napoleon adds real markup
    app.connect("doctree-read", unlink_builtins)
