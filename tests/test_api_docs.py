"""Every public call is documented, is in the API reference, and has examples that work."""

import ast
import dataclasses
import doctest
import inspect
import re

import pdoc.doc
import pytest

import shortlist
import shortlist.study
import shortlist.torch

PACKAGES = [shortlist, shortlist.torch, shortlist.study]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("shortlist")


def members(cls):
    """The public methods and properties that this project gives a class, inherited or not."""
    for name, member in inspect.getmembers(cls, lambda member: not inspect.isclass(member)):
        if not name.startswith("_") and is_ours(getattr(member, "fget", member)):
            yield name, member


def public():
    for package in PACKAGES:
        for name in package.__all__:
            thing = getattr(package, name)
            yield f"{package.__name__}.{name}", package, thing
            for member_name, member in members(thing) if inspect.isclass(thing) else ():
                yield f"{package.__name__}.{name}.{member_name}", package, member


PUBLIC = {name: (package, thing) for name, package, thing in public()}
WITH_EXAMPLES = [name for name, (_, thing) in PUBLIC.items() if ">>>" in (thing.__doc__ or "")]


def section(text, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?|\n)+)", text, re.M)
    return found[1] if found else ""


def entries(text, title):
    return re.findall(r"^    \**(\w+): \S", section(text, title), re.M)


def parameters(thing):
    """Those that a user passes. Results, errors and classes that users do not make have none."""
    if inspect.isclass(thing):
        built_by_users = is_ours(thing.__init__) and "@private" not in (
            thing.__init__.__doc__ or ""
        )
        if dataclasses.is_dataclass(thing) or not built_by_users:
            return []
        thing = thing.__init__
    names = inspect.signature(thing).parameters if callable(thing) else ()
    return [name for name in names if name != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_call_describes_its_arguments_result_and_errors(name):
    thing = PUBLIC[name][1]
    # A property may inherit its text. A class or method would inherit that of torch.
    text = inspect.getdoc(thing) if isinstance(thing, property) else thing.__doc__
    assert text
    text = inspect.cleandoc(text)
    assert entries(text, "Args") == parameters(thing)
    if inspect.isfunction(thing) and inspect.signature(thing).return_annotation is not None:
        assert section(text, "(?:Returns|Yields)")
    assert set(entries(text, "Raises")) <= {*shortlist.__all__, "ValueError"}
    for code in re.findall(r"```python\n(.*?) *```", text, re.S):  # examples that are not run
        ast.parse(inspect.cleandoc(f"\n{code}"))


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_the_reference_shows_every_method_and_explains_every_field(package):
    page = pdoc.doc.Module(package)
    for cls in (entry for entry in page.own_members if entry.kind == "class"):
        shown = {member.name: member for member in cls.own_members}
        # pdoc shows no inherited member, so each must be shown for the class or a listed base.
        listed_bases = [base for base in cls.obj.__mro__[1:] if base.__name__ in package.__all__]
        expected = dict(members(cls.obj)).keys() - {n for b in listed_bases for n, _ in members(b)}
        assert expected <= shown.keys(), cls.name
        # Fields are listed in the class's own text, which is all that `help` shows.
        fields = [*getattr(cls.obj, "__dataclass_fields__", ())]
        assert entries(inspect.cleandoc(cls.obj.__doc__), "Attributes") == fields
        for name, member in shown.items():
            assert name.startswith("_") or name in fields or member.docstring, f"{cls.name}.{name}"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A server on the examples' folder, so that each example need not start one."""
    folder = tmp_path_factory.mktemp("examples")
    with shortlist.open(folder / "shortlist-data") as service:
        yield folder, service


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_an_example_gives_what_it_shows(name, running, monkeypatch):
    """Each runs after the example at the top of its package, which is checked too."""
    (package, thing), (folder, service) = PUBLIC[name], running
    monkeypatch.chdir(folder)
    text = f"{package.__doc__}\n{inspect.cleandoc(thing.__doc__)}\n"
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    report = []
    try:
        doctest.DocTestRunner(verbose=False).run(example, out=report.append, clear_globs=False)
    finally:
        if "service" in example.globs:
            example.globs["service"].close()
        for pool in service.pools():
            service.delete_pool(pool.name)
    assert not report, "".join(report)
