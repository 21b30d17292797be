"""Write the reference: a page for each public name and each command, under a page for each topic.

The names come from the package, so a new one appears by itself. In any page, a name in backticks
becomes a link to its entry.
"""

import inspect
import pkgutil
import sys
from functools import cache
from pathlib import Path
from textwrap import indent
from types import ModuleType

from docutils import nodes
from generated import heading, write_pages
from sphinx import addnodes
from sphinx.application import Sphinx
from typer.main import get_command
from typer.testing import CliRunner

import gradless
from gradless import problems
from gradless.cli.main import app as command_line

FOLDER = "generated/reference"
# The names of `gradless` itself. One that is left out goes under "Other names".
TOPICS = {
    "Finding the best point": "minimize maximize Result Importance Real Integer Choice Study Trial"
    " load gradient scipy_method FailedEvaluationsWarning LogError",
    "Fitting to data": "least_squares Fit",
    "Trade-offs": "pareto Front Design",
    "Choosing under noise": "select Selection Selector allocate AliasTable",
    "Control": "Controller MujocoDynamics Spread search_policy search_model_policy Policy"
    " PolicyResult TraceError NoUsableRolloutWarning",
    "Methods": "CMAES SepCMAES Restarts BFGS GradientDescent CEM MPPI OpenAIES OnePlusOne"
    " RandomSearch SqrtSearch NestedPartitions Permutations FixedSums Search Method GaussianSearch"
    " Procedure",
}


OPENINGS = {
    "Control": "`gl.MujocoDynamics` is also `gradless.control.mujoco.MujocoDynamics`.",
    "Methods": "`gl.minimize` chooses a method for you. Use these to set a method's options, to run"
    " its loop yourself, or to write your own. See :doc:`/methods`.",
}
# Classes that users meet but never name. Each is shown on the page of the name that leads to it.
COMPANIONS = {
    "gradless.Result": "gradless.core.history.History",
    "gradless.Controller": "gradless.control.controller.Rollouts",
    "gradless.NestedPartitions": "gradless.optimizers.partitions.regions.Partition",
}
# Members by which the parts of gradless talk to each other.
SEARCH_INTERNALS = "compete_with keep_busy try_first inject start_from alternatives error silent"
INTERNALS = {
    "gradless.Choice": "index",
    "gradless.Fit": "rows",
    "gradless.Front": "facts",
    "gradless.Selection": "describe measure readings",
    "gradless.Selector": "foresee reach take least_counts next_stream",
    "gradless.queues.Schedule": "edges",
}


def submodules() -> dict[str, ModuleType]:
    found = {f"gradless.{name}": getattr(gradless, name) for name in gradless.__all__}
    return {name: each for name, each in found.items() if inspect.ismodule(each)}


@cache
def public_names() -> dict[str, object]:
    """Return each function and class that has a page, by the name that users type."""
    return {
        f"{path}.{name}": getattr(module, name)
        for path, module in ({"gradless": gradless} | submodules()).items()
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name))
    }


def names_in(module: str) -> list[str]:
    """Return a module's public names, functions first."""
    names = [
        full.rpartition(".")[2] for full in public_names() if full.rpartition(".")[0] == module
    ]
    return sorted(names, key=lambda name: (name[0].isupper(), name))


def entry_page(full_name: str, thing: object) -> str:
    module, _, name = full_name.rpartition(".")
    text = heading(name) + f".. currentmodule:: {module}\n\n"
    if not inspect.isclass(thing):
        return text + f".. autofunction:: {name}\n"
    if issubclass(thing, BaseException):
        return text + f".. autoexception:: {name}\n   :show-inheritance:\n"
    is_search = issubclass(thing, gradless.Method) and thing is not gradless.Method
    hidden = SEARCH_INTERNALS if is_search else INTERNALS.get(full_name, "")
    text += f".. autoclass:: {name}\n   :members:\n   :inherited-members: Mapping, tuple\n"
    text += f"   :exclude-members: {', '.join(hidden.split())}\n\n"
    if companion := COMPANIONS.get(full_name):
        text += heading(companion.rpartition(".")[2], "-")
        text += f".. autoclass:: {companion}\n   :members:\n"
    return text


def hide_constructor(app: Sphinx, what: str, name: str, thing: object, *_: object) -> object:
    """Show no arguments for a class that only gradless builds, such as a result."""
    if what != "class":
        return None
    text = inspect.getdoc(thing) or ""
    is_result = "\nAttributes\n" in text and "\nParameters\n" not in text
    is_private = any(each.startswith("_") for each in inspect.signature(thing).parameters)
    return ("", None) if is_result or is_private or name in COMPANIONS.values() else None


def topic_page(title: str, module: str, names: list[str], opening: str | None) -> str:
    text = heading(title) + f"{opening or ''}\n\n.. currentmodule:: {module}\n\n"
    text += ".. autosummary::\n   :signatures: none\n\n" + "".join(f"   {n}\n" for n in names)
    return text + "\n.. toctree::\n   :hidden:\n\n" + "".join(f"   {module}.{n}\n" for n in names)


def problems_page() -> str:
    text = heading("gradless.problems") + f"{problems.__doc__}\n\n"
    for module in pkgutil.iter_modules(problems.__path__):
        text += heading(module.name, "-")
        text += f".. automodule:: gradless.problems.{module.name}\n   :members:\n"
        text += "   :member-order: bysource\n\n"
    return text


def commands_page() -> str:
    text = heading("The command line")
    for command in ["", *get_command(command_line).commands]:
        shown = CliRunner().invoke(
            command_line,
            [*command.split(), "--help"],
            prog_name="gradless",
            terminal_width=96,
            catch_exceptions=False,
        )
        text += heading(f"gradless {command}", "-") if command else ""
        text += f".. code-block:: text\n\n{indent(shown.output, '   ')}\n"
    return text


@cache
def topic_pages() -> dict[str, str]:
    topics = {title: names.split() for title, names in TOPICS.items()}
    placed = {name for names in topics.values() for name in names}
    topics["Other names"] = [name for name in names_in("gradless") if name not in placed]
    pages = {
        title.lower().replace(" ", "-"): topic_page(title, "gradless", names, OPENINGS.get(title))
        for title, names in topics.items()
        if names
    }
    for path, module in submodules().items():
        pages[path] = topic_page(path, path, names_in(path), inspect.getdoc(module))
    return pages | {"gradless.problems": problems_page(), "commands": commands_page()}


def write_reference(app: Sphinx) -> None:
    # autodoc imports by name, and `gradless.ordinal` is only an attribute.
    sys.modules.update(submodules())
    entries = {name: entry_page(name, thing) for name, thing in public_names().items()}
    write_pages(Path(app.srcdir, FOLDER), topic_pages() | entries)


def add_topics(app: Sphinx, name: str, source: list[str]) -> None:
    if name == "reference/index":
        topics = [f"/{FOLDER}/{topic}" for topic in topic_pages()]
        source[0] += "\n".join(["\n```{toctree}", ":maxdepth: 1", "", *topics, "```\n"])


def meant_by(text: str, page: str) -> str | None:
    """Return the public name that some text stands for, in that page."""
    candidates = [text, text.replace("gl.", "gradless.", 1)]
    if page in public_names():
        thing = public_names()[page]
        is_parameter = inspect.isfunction(thing) and text in inspect.signature(thing).parameters
        if not is_parameter:
            candidates += [f"{page.rpartition('.')[0]}.{text}", f"gradless.{text}"]
    return next((name for name in candidates if name in public_names() and name != page), None)


def link_names(app: Sphinx, tree: nodes.document) -> None:
    page = app.env.docname.rpartition("/")[2]
    unlinkable = nodes.reference | nodes.title | addnodes.pending_xref
    for node in list(tree.findall(lambda n: isinstance(n, nodes.literal | nodes.term))):
        name = meant_by(node.astext(), page)
        if name and not isinstance(node.parent, unlinkable):
            target = {"refdomain": "py", "reftype": "obj", "reftarget": name}
            node[:] = [addnodes.pending_xref("", nodes.inline("", node.astext()), **target)]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-signature", hide_constructor, priority=400)
    app.connect("source-read", add_topics)
    app.connect("doctree-read", link_names)
    return {"parallel_read_safe": True}
