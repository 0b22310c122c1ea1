"""The reader of Python: each API, constant strings, and C++ within strings."""

import pytest

from tests.lint.running import checked, errors, kinds, saved, skipped

ACQUIRE = '"ld.acquire.gpu.u32 $0, [$1];"'
STORE = '"st.global.u32 [$1], $2;"'


def triton(text, constraints='"=r,r"', args="[x]", dtype="tl.int32", pure=True, pack=1):
    return f"tl.inline_asm_elementwise({text}, {constraints}, {args}, {dtype}, {pure}, {pack})"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("y = " + triton(ACQUIRE, '"=r,l"'), ["side-effects"]),
        ("y = " + triton(ACQUIRE, '"=r,l"', pure=False), []),
        ("y = " + triton(ACQUIRE, '"=r,l"', pure="unknown"), []),
        ("y = " + triton('"ld.global.u32 $0, [$1];"', '"=r,l"'), []),
        # The dummy result.
        (triton(STORE, '"=r,l,r"', "[p, x]", pure=False), []),
        ("y = " + triton(STORE, '"=r,l,r"', "[p, x]", pure=False), []),
        (triton('"mov.b32 $0, 0; " ' + STORE, '"=r,l,r"', "[p, x]", pure=False), []),
        (triton(STORE, '"=r,l,r"', "[p, x]"), ["side-effects"]),
        ("y = " + triton('"mov.b32 $0, $2;"', '"=r,=r,r"', dtype="(tl.int32,) * 2"), ["unused-operand"]),
        # Packs.
        ("y = " + triton('"tanh.approx.f16x2 $0, $1;"', dtype="tl.float16", pack=2), []),
        ("y = " + triton('"tanh.approx.f32 $0, $1;"', dtype="tl.float32", pack=2), ["constraint"]),
        ("y = " + triton('"mov.b32 $0, $1;"', dtype="tl.int8", pack=4), []),
        ("y = " + triton('"mov.b32 $0, $1;"', args="[x, z]"), ["constraint"]),
        ("y = " + triton('"mov.b32 $0, $1;"', dtype="tl.int64"), ["width"]),
        ("y = " + triton('"add.s32 $0, $0, 1;"', '"+r"'), ["constraint"]),
        (f'y = gl.inline_asm({ACQUIRE}, "=r,l", [p], gl.int32)', []),
        (f'y = ttgl.inline_asm({ACQUIRE}, ("=r", "l"), [p], t, is_pure=True)', ["side-effects"]),
        ('gl.inline_asm("bar.sync 0")', ["syntax"]),
        (f'y = llvm.inline_asm(t, [p], {ACQUIRE}, "=r,l")', ["side-effects"]),
        (f'y = llvm.inline_asm(t, [p], {ACQUIRE}, "=r,l,~{{memory}}")', ["side-effects"]),
        (f'y = llvm.inline_asm(t, [p], {ACQUIRE}, "=r,l", has_side_effects=True)', []),
        (f'llvm.InlineAsmOp(None, [p], {ACQUIRE}, "=r,l", has_side_effects=True)', ["constraint"]),
        ('from m.llvm import inline_asm as a\ny = a(t, [], "mov.b32 $0, $1;", "=r")', ["index"]),
        ('a = tl.inline_asm_elementwise\ny = a("mov.b32 $0, $1;", "=r", [], t, 1, 1)', ["index"]),
        (f'y = builder.asm(t, {ACQUIRE}, "=r,l", [p], False)', ["side-effects"]),
        (f'y = ir.InlineAsm(t, {ACQUIRE}, "=r,l", side_effect=True)', []),
        ('builder.asm(t, "bar.sync 0;", "", [], True)', ["convergent"]),
        ('b.call(ir.InlineAsm(t, "bar.sync 0;", "", True), [], attrs=("convergent",))', []),
        (f'y = inline_asm_elementwise(p, asm_str={ACQUIRE}, constraints="=r,l", dtype=t)', ["side-effects"]),
        ('y = inline_ptx("ex2.approx.f32 {$w0}, {$r0};", write_only_types=[t], read_only_args=[x])', []),
        ('y = inline_ptx("ex2.approx.f32 {$w0}, {$r1};", write_only_types=[t], read_only_args=[x])', ["index"]),
        ('y = inline_ptx("mov.b64 {$w0}, 1;", write_only_types=[Int32])', ["width"]),
        ('inline_ptx("cp.async.wait_group {$r0};", read_only_args=[Int32(2)])', []),
        ('inline_ptx("st.global.v2.f16 [{$r0}], {$r1};", read_only_args=xs)', ["instruction"]),
        ('y = inline_ptx("mov.u32 {$w0}, %laneid;", write_only_types=[t])', ["syntax"]),
        ('y = inline_ptx("mov.u32 {$w0}, %laneid;", write_only_types=[t], has_side_effects=False)', []),
        ('inline_ptx("add.s32 {$rw0}, {$rw0}, {$r0};", read_write_args=[a], read_only_args=[b])', []),
        ('inline_ptx("trap;", predicate=p)', []),
        ('inline_ptx("brkpt; trap;", predicate=p)', ["syntax"]),
    ],
)  # fmt: skip
def test_each_api(tmp_path, code, expected):
    path = saved(tmp_path, "a.py", code)
    assert (errors(path), checked(path).statements) == (expected, 1)


# Each makes `text` name the operand `$N`. There is none past $1.
@pytest.mark.parametrize(
    "code",
    [
        'text = "mov.b32 $0, $N;"\nCALL',
        'text: tl.constexpr = tl.constexpr("mov.b32 $0, $N;")\ndef f():\n  CALL',
        'def f():\n  CALL\ntext = "mov.b32 $0, $N;"',
        'text = "mov.b32 $0, $7;"\ndef f():\n  text = "mov.b32 $0, $N;"\n  CALL\n  text = "x"',
        'n = N\ntext = f"{{ mov.b32 $0, ${n}; }}"\nCALL',
        'text = "mov.b32 $0, "\ntext += "$" + str(N) + ";"\nCALL',
        'text = "mov.b32 $0, $%d;" % N\nCALL',
        'text = "mov.{t} $0, ${};".format(N, t="b32")\nCALL',
        'text = textwrap.dedent("""\n    mov.T $0, $N;\n""").strip().replace("T", "b32")\nCALL',
        'text = "mov.b32 " + ", ".join(f"${i * N}" for i in range(2)) + ";"\nCALL',
        'parts = ["mov.b32 $0,"]\nparts.append("$N;")\ntext = " ".join(parts)\nCALL',
        'text = "mov.b32 $0, $1;" if c else "not.b32 $0, $N;"\nCALL',
        'text = ""\nif a:\n  text = "mov.b32 $0, $1;"\nelif b:\n  text = "not.b32 $0, $N;"\nelse:\n  raise E\nCALL',
        'text = {"a": "mov.b32 $0, $1;", B.b: "not.b32 $0, $N;"}[key]\nCALL',
        'for op in ("mov", "not"):\n  text = f"{op}.b32 $0, $N;"\n  CALL',
        'def f(text):\n  CALL\nf("mov.b32 $0, $1;")\nf(text="not.b32 $0, $N;")',
        'class C:\n  T = "mov.b32 $0, $N;"\n  def f(self):\n    text = self.T\n    CALL',
        'text, other = "mov.b32 $0, $N;", g()\nCALL',
    ],
)  # fmt: skip
@pytest.mark.parametrize(("number", "expected"), [("1", []), ("2", ["index"])])
def test_names_are_followed(tmp_path, code, number, expected):
    path = saved(tmp_path, "a.py", code.replace("N", number).replace("CALL", triton("text")))
    assert (errors(path), skipped(path), checked(path).statements) == (expected, [], 1)


@pytest.mark.parametrize(
    "code",
    [
        "from m import text\nCALL",
        'text = "bad"\ndef f(text):\n  CALL',
        'text = "bad"\ndef f():\n  global text\n  text = g()\nCALL',
        'text = "bad"\nfor i in r:\n  text += "x"\nCALL',
        'text = "bad"\nwhile c:\n  CALL\n  text = g()',
        'text = "bad"\ntry:\n  text = g()\nfinally:\n  CALL',
        'text = "bad"\n[CALL for text in texts]',
        'text = "bad"\nf = lambda text: CALL',
        'text = f"mov.{t} $0, $1;"\nCALL',
        'text = open("/dev/zero").read()\nCALL',
        'text = "x" * 10**12\nCALL',
        'text = "x" * 999999999999\nCALL',
        'text = "%999999999999d" % 1\nCALL',
        'text = f"{1:999999999999}"\nCALL',
        'text = "".join("x" for i in range(999999999999))\nCALL',
        'text = "xx"\n' + "text = text + text\n" * 60 + "CALL",
        "def f(text):\n  CALL\n  f(text)",
    ],
    ids=range(17),
)
def test_what_only_a_run_would_tell_is_skipped(tmp_path, code):
    path = saved(tmp_path, "a.py", code.replace("CALL", triton("text")))
    assert (kinds(path), [why for _, why in skipped(path)]) == ([], ["COMPUTED"])


@pytest.mark.parametrize("second", ["wide", "not narrow"])
def test_text_and_constraints_that_belong_together(tmp_path, second):
    text = '"mov.b64 $0, $1;" if wide else "mov.b32 $0, $1;"'
    call = triton(text, f'"=l,l" if {second} else "=r,r"', dtype="t")
    assert kinds(saved(tmp_path, "a.py", call)) == []


def test_a_file_is_never_run(tmp_path):
    mark = tmp_path / "ran"
    code = f"open({str(mark)!r}, 'w')\n" + triton(f"str(open({str(mark)!r}, 'w'))")
    assert skipped(saved(tmp_path, "a.py", code)) == [(2, "COMPUTED")] and not mark.exists()


def test_a_finding_points_at_its_character(tmp_path):
    code = (
        'é = "é"; t = ("mov.b32 $0, $1;\\n"  # "\n  rf"not.b32 {{$0}}," f" {1}\\t+ $9;")\n'
        + triton("t")
    )
    report = checked(saved(tmp_path, "a.py", code))
    assert [at for at, f, _ in report.findings if f.kind == "index"] == [code.index("$9")]


@pytest.mark.parametrize(
    ("code", "expected", "reasons"),
    [
        ("""s = 'asm("mov.b32 %0, %1;" : "=r"(x));'""", ["index"], []),
        ('s = "asm(\\"mov.b32 %0, %1;\\\\n\\" : \\"=r\\"(x));"', ["index"], []),
        ("""s = f'{head} {{ asm("mov.b32 %0, %1;" : "=r"({x})); }}'""", ["index"], []),
        ("""s = '{{ asm("{{mov.{t} %0, 1;}}" : "=r"(x)); }}'.format(t="b32")""", [], []),
        ("""s = 'asm("mov.b32 %%0, %d;" : "=r"(x));' % 3""", [], []),
        ("""s = f'asm("mov.{t} %0, 1;" : "=r"(x));'""", [], ["STRING"]),
        ("""s = 'asm("mov.{t} %0, 1;" : "=r"(x));'""", [], ["STRING"]),
        ("""s = 'asm("mov.${t} %0, 1;" : "=r"(x));'""", [], ["STRING"]),
        ("""s = 'asm("mov.b32 %%0, %d;" : "=r"(x));'""", [], ["STRING"]),
        ("""emit('asm volatile("mov.b32 %0,')""", [], ["STRING"]),
        ("""my.inline_asm("trap")""", [], ["UNKNOWN_CALL"]),
        ("""own.asm("trap;", [], [])""", [], ["UNKNOWN_CALL"]),
        ("""ptxasm.asm("add.s32 d, a, b;")""", [], []),
    ],
)
def test_cpp_within_strings(tmp_path, code, expected, reasons):
    path = saved(tmp_path, "a.py", code)
    assert (errors(path), [why for _, why in skipped(path)]) == (expected, reasons)
