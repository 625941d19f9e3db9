"""How each cure is spelled. The cure's span is between the marks « and »."""

import pytest

from typeddev._checker.report import Fix, Span
from typeddev._cli.fixing.draft import Draft
from typeddev._cli.fixing.edits import spell
from typeddev._cli.workspace.document import Document


def cured(kind, argument, marked):
    """The text after the cure, or None if it is refused."""
    text = marked.replace("«", "").replace("»", "")
    ends = [text[:offset].split("\n") for offset in (marked.index("«"), marked.index("»") - 1)]
    span = Span("a.py", *(number for lines in ends for number in (len(lines), len(lines[-1].encode()))))
    document = Document.of_text("a.py", text)
    edits = spell(Fix(kind, span, argument), document)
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
    assert cured("add-device", "d", before) == after


def test_keep_result():
    assert cured("keep-result", "x", "if a: «x.to(d)»  # move") == "if a: x = x.to(d)  # move"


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


@pytest.mark.parametrize(
    ("is_made", "program"),
    [
        (False, "«f(3, generator=g)»"),
        (False, "«f(3, pin_memory=True)»"),
        (False, "«f(3, **options)»"),
        (False, "def g(x=None): «f(3)»"),
        (False, "def g(x: Tensor | float): «f(3)»"),
        (False, "def g(x):\n  t = «f(3)»\n  if x is not None: t += x.sum()"),
        (False, "def g(x):\n  n = x.shape if torch.is_tensor(x) else 1\n  «f(n)»"),
        (False, "def g(x, y): return x * y + «f(3)»"),
        (True, "def g(x: torch.Tensor, y): return x * y + «f(3)»"),
        (True, "def g(x: Float[Tensor[Dev], 'n'], y): return x * y + «f(3)»"),
        (True, "def g(x, y): return x * y + «f(x.shape)»"),
        (True, "def forward(self, x, y): return x * y + «f(3)»"),
        (True, "def g(x, n): return x + «f(n)»"),
        (True, "def g(x=None):\n  if x is not None:\n    n = x.size(0)\n    «f(n)»"),
    ],
)
def test_a_device_is_added_only_where_that_cannot_raise(is_made, program):
    assert (cured("add-device", "x.device", program) is not None) == is_made


@pytest.mark.parametrize(
    ("is_made", "program"),
    [
        (False, "def g(): «x.to(d)»; return x"),
        (True, "def g():\n  global x\n  «x.to(d)»"),
        (False, "def g(x): «x.to(d)»"),
        (True, "def g(x): «x.pin_memory().to(d)»; return x"),
        (False, "«x.sum().cpu()»"),
        (False, "for x in xs: «x.to(d)»\nf(x)"),
        (True, "for x in xs: «x.to(d)»; f(x)"),
        (False, "x = f(requires_grad=True)\n«x.to(d)»"),
        (False, "«batch[0].to(d)»"),
        (True, "«batch['x'].to(d)»"),
        (True, "for key in batch: «batch[key].to(d)»"),
        (False, "for key in range(2): «batch[key].to(d)»"),
        (False, "«record.x.to(d)»"),
        (False, in_class("«self.x.to(d)»")),
        (True, in_class("self.x = f()\n«self.x.to(d)»")),
    ],
)
def test_a_result_is_kept_only_where_that_works_and_moves_what_was_meant(is_made, program):
    assert (cured("keep-result", "x", program) is not None) == is_made


@pytest.mark.parametrize(
    ("is_made", "body"),
    [
        (False, "«self.w = given»"),
        (False, "«self.w = given.scale * 2»"),
        (True, "«self.w = tensor * given»"),
        (True, "«self.w = torch.Tensor(given) if given else None»"),
        (False, "«self.w = f() if given else 1.0»"),
        (False, "w = 1.0\nif given: w = f()\n«self.w = w»"),
        (True, "w = f()\nw = w.t()\n«self.w = w[None]»"),
        (False, "«self.w = f()»\nif given: self.w = nn.Linear(1, 1)"),
        (True, "«self.w = f()»\nself.w += 1\nself.w = self.w * 2"),
        (False, "«self.w = f(requires_grad=True)»"),
        (False, "def make():\n  return f() if given else nn.Linear(1, 1)\n«self.w = make()»"),
    ],
)
def test_an_attribute_becomes_a_buffer_only_if_it_always_holds_a_tensor(is_made, body):
    program = in_class(body, "def __init__(self, given, tensor: torch.Tensor):")
    assert (cured("register-buffer", "w", program) is not None) == is_made
