"""How each fix is spelled. The fix's span is between the marks « and »."""

import pytest

from typeddev._checker.report import Fix, Span
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.fixing.edits import spell
from typeddev._cli.workspace.document import Document


def fixed(kind, argument, marked):
    """The text after the fix, or None if it is refused."""
    text = marked.replace("«", "").replace("»", "")
    ends = [text[:offset].split("\n") for offset in (marked.index("«"), marked.index("»") - 1)]
    span = Span("a.py", *(number for lines in ends for number in (len(lines), len(lines[-1].encode()))))
    document = Document.of_text("a.py", text)
    fix = Fix(kind, span, argument)
    edits = spell([fix], document).get(fix)
    return Draft.of(document).edited(edits).text if edits else None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("«f(3)»", "f(3, device=d)"),
        ("«f(3, dtype = t)»", "f(3, dtype = t, device = d)"),
        ("«f()»", "f(device=d)"),
        ("é = «f((3))».t()", "é = f((3), device=d).t()"),
        ("«f(3,)»", "f(3, device=d,)"),
        ("«f(*shape)»", "f(*shape, device=d)"),
        ("«f(3, device=None)»", "f(3, device=d)"),
        ("«f(3, device='cpu')»", None),
        ("«f(\n    3  # ) three\n)»", "f(\n    3, device=d  # ) three\n)"),
        ("«f(\n    3,\n    4,  # four\n)»", "f(\n    3,\n    4,  # four\n    device=d,\n)"),
        ("«f('''a\n#b''')»", "f('''a\n#b''', device=d)"),
    ],
)
def test_add_device(before, after):
    assert fixed("add-device", "d", before) == after


def test_keep_result():
    assert fixed("keep-result", "x", "if a: «x.to(d)»  # move") == "if a: x = x.to(d)  # move"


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
    assert fixed("cpu-first", "", before) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x + «self.w»", "x + self.w.to(d)"),
        ("x + «a * b»", "x + (a * b).to(d)"),
        ("x * («a + b»)", "x * (a + b).to(d)"),
        ("f(«-a»)", "f((-a).to(d))"),
        ("x[«a > 0»]", "x[(a > 0).to(d)]"),
        ("f(«a if c else b», x)", "f((a if c else b).to(d), x)"),
    ],
)
def test_move(before, after):
    assert fixed("move", "d", before) == after
