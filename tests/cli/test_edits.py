"""How each cure is spelled. The cure's span is between the marks « and »."""

import pytest

from typeddev._checker.report import Cure, Span
from typeddev._cli.document import Document
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.fixing.edits import spell


def cured(kind, argument, marked):
    """The text after the cure, or None if it is refused."""
    text = marked.replace("«", "").replace("»", "")
    ends = [text[:offset].split("\n") for offset in (marked.index("«"), marked.index("»") - 1)]
    span = Span("a.py", *(number for lines in ends for number in (len(lines), len(lines[-1].encode()))))
    document = Document.of_text("a.py", text)
    edits = spell(Cure(kind, span, argument), document)
    return Draft.of(document).edited(edits).text if edits else None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("«f(3)»", "f(3, device=d)"),
        ("«f()»", "f(device=d)"),
        ("é = «f((3))».t()", "é = f((3), device=d).t()"),
        ("«f(3,)»", "f(3, device=d,)"),
        ("«f(*shape, **kw)»", "f(*shape, **kw, device=d)"),
        ("«f(3, device=None)»", "f(3, device=d)"),
        ("«f(3, device='cpu')»", None),
        ("«f(\n    3  # ) three\n)»", "f(\n    3, device=d  # ) three\n)"),
        ("«f(\n    3,\n    4,  # four\n)»", "f(\n    3,\n    4,  # four\n    device=d,\n)"),
        ("«f('''a\n#b''')»", "f('''a\n#b''', device=d)"),
    ],
)
def test_add_device(before, after):
    assert cured("add-device", "d", before) == after


def test_keep_result():
    assert cured("keep-result", "self.x", "if a: «self.x.to(d)»  # move") == "if a: self.x = self.x.to(d)  # move"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("«x.detach()».numpy()", "x.detach().cpu().numpy()"),
        ("(«a + b»).numpy()", "(a + b).cpu().numpy()"),
        ("(«x»  # why\n .numpy())", "(x  # why\n .cpu().numpy())"),
        ("pack(x, «lengths»)", "pack(x, lengths.cpu())"),
        ("pack(x, «lengths - 1»)", "pack(x, (lengths - 1).cpu())"),
    ],
)
def test_cpu_first(before, after):
    assert cured("cpu-first", "", before) == after


def in_class(body, head="def __init__(self):"):
    return None if body is None else f"class A:\n  {head}\n    " + body.replace("\n", "\n    ")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("«self.w = f(3)»  # why", 'self.register_buffer("w", f(3), persistent=False)  # why'),
        ("«self.w=f('a')»", "self.register_buffer('w', f('a'), persistent=False)"),
        ("«self.w = (  # why\n  a\n)»", 'self.register_buffer("w", (  # why\n  a\n), persistent=False)'),
        ("«self.w: T = f()»", 'self.w: T\nself.register_buffer("w", f(), persistent=False)'),
        ("if a: «self.w: T = f()»", 'if a: self.w: T; self.register_buffer("w", f(), persistent=False)'),
        (
            "if a: self.w = None\nelse: «self.w = f()»",
            'if a: self.w = None\nelse: self.register_buffer("w", f(), persistent=False)',
        ),
        ("self.w = None\nif a: «self.w = f()»", None),
        ("«self.w = f()»\nsuper().__init__()", None),
        ("«self.w = v = f()»", None),
    ],
)
def test_register_buffer(before, after):
    assert cured("register-buffer", "w", in_class(before)) == in_class(after)


@pytest.mark.parametrize(
    "head", ["w = None\n  def __init__(self):", "def __init__(self): self.w = None\n  def build(self):"]
)
def test_a_name_that_is_a_plain_attribute_already_cannot_become_a_buffer(head):
    assert cured("register-buffer", "w", in_class("«self.w = f()»", head)) is None
