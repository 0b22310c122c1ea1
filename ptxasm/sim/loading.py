"""A kernel of a module as a program, with its calls inlined."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from ptxasm import limits
from ptxasm.errors import LimitError, OperandError, ParseError, PtxError, did_you_mean, listed
from ptxasm.flow.steps import JUMP, PLACE
from ptxasm.model.effects import VOLATILE
from ptxasm.model.form import FormKind, plain_form
from ptxasm.model.operands import Argument, Atom, Ref, Special, Symbol
from ptxasm.model.statement import Statement
from ptxasm.ops import control, sreg
from ptxasm.sim.calls import fail_assertion, print_formatted
from ptxasm.sim.layout import GRID_BARRIER, RESERVED, Layout
from ptxasm.sim.module import Module, Routine, Storage, declared
from ptxasm.sim.operation import Operation
from ptxasm.sim.program import EXIT, Program
from ptxasm.sim.semantics import Meaning
from ptxasm.text.matching import fits_types, readings
from ptxasm.text.parser import Parser, Slip
from ptxasm.text.syntax import Entity, Leaf, Line, Name
from ptxasm.text.tokens import Tokens
from ptxasm.types import generic_ptr, label, pred

_CALL = re.compile(r"(?:\(([^()]*)\),)?([^,()]+)(?:,\(([^()]*)\))?(?:,[^,()]+)?")
_USED_BYTES = re.compile(r'"used_bytes_mask\s+(0[xX][\da-fA-F]{1,8}|[1-9]\d{0,9})"')


def _opaque(what: str) -> Statement:
    return Statement(plain_form(FormKind.UNCHECKED, what, (), VOLATILE), {})


_TRAP = Statement(control.Trap().form, {})
#: The driver's functions, by their name and the count of their results and parameters.
_PROVIDED = {
    ("__assertfail", 5): (_TRAP, fail_assertion),
    ("vprintf", 3): (_opaque("printf"), print_formatted),
}
#: The variables of the system to which special registers lead.
_SYSTEM = {sreg.reserved_smem_offset_1: RESERVED, sreg.envreg[1]: GRID_BARRIER}


def load(module: Module, name: str | None) -> tuple[Routine, Program]:
    """The kernel called `name`, or the only one."""
    kernels = {n: r for n, r in module.routines.items() if r.is_kernel and r.body}
    chosen = module.shortened.get(name, name) if name else next(iter(kernels), None)
    if chosen not in kernels or (kernels.keys() - {chosen} and not name):
        found = listed(list(kernels)[:8], "and") if kernels else "no .entry"
        if name:
            cause = f"the module has no kernel {name}, but {found}"
            raise OperandError(cause, did_you_mean(name, kernels))
        raise OperandError(f"the module has {found}", "name one with kernel=" if kernels else "")
    loader, kernel = _Loader(module), kernels[chosen]
    parameters = [own.tagged("param") for own in kernel.parameters]
    try:
        _Body(loader, kernel, parameters, ()).add()
    except RecursionError:
        raise LimitError(f"the calls of {kernel.name} nest too deeply to be inlined") from None
    pending = list(({own.name: own for own in parameters} | loader.used).values())
    for variable in pending:  # A first value can name another variable.
        for word in re.findall(r"(?<!\w)[A-Za-z_$][\w$]*", " ".join(variable.values)):
            if word in module.variables and word not in loader.used:
                pending.append(loader.used.setdefault(word, module.variables[word]))
    loader.program.layout = Layout(pending, loader.functions)
    loader.program.most_registers = kernel.most_registers
    return kernel._replace(parameters=parameters), loader.program


class _Loader:
    def __init__(self, module: Module) -> None:
        self.module, self.program = module, Program()
        #: The functions that a pointer can name, and the variables that the kernel uses.
        self.functions = module.pointed_to()
        self.used: dict[str, Storage] = {}


class _Body:
    """One inlined copy of a function. It is the parser's resolver of names and sink for faults."""

    def __init__(
        self, loader: _Loader, routine: Routine, given: Sequence[Storage], callers: Sequence[str]
    ):
        assert routine.body
        self.loader, self.module, self.program = loader, loader.module, loader.program
        self.parameters = dict(zip((own.name for own in routine.parameters), given, strict=True))
        #: Those that it declares. The parser keeps them in its scopes, as it does registers.
        self.variables: dict[Entity, Storage] = {}
        self.text, self.start = self.module.text[routine.body], routine.body.start
        self.callers, self.is_called = [*callers, routine.name], bool(callers)
        self.end = self.program.new_ref(label)
        self.refs: dict[Entity, Ref] = {}
        self.names: dict[int, str] = {}
        #: By its first token, each call's guard, callee or pointer, and arguments.
        self.calls: dict[int, tuple[Ref | None, str | Ref, list[Storage]]] = {}
        #: The lists of branch targets.
        self.tables: dict[Entity | None, list[Entity | None]] = {}
        #: By its first token, the mask of each pragma for the load that follows.
        self.used_bytes: dict[int, int] = {}

    def add(self) -> None:
        try:
            self.tokens = Tokens(self.text)
            self.parser = Parser(self.tokens, {}, self.resolve, self)
            for before, line in pairwise([Line("open", -1), *self.parser.parse().lines]):
                try:
                    self.add_line(line, self.used_bytes.get(before.at, -1))
                except PtxError as error:
                    raise self.tokens.locate(error, line.at) from None
        except PtxError as error:
            if error.text is not self.module.source:
                self.module.located(error, self.start + (error.offset or 0))
            raise
        self.place(self.end)
        if not self.is_called:
            self.emit(EXIT, None, len(self.tokens.items) - 1)

    def resolve(self, word: str, at: int) -> Symbol:
        if variable := self.parameters.get(word) or self.module.variables.get(word):
            return self.address_of(variable)
        if word in self.module.routines:
            return Symbol(word)
        raise ParseError(f"{word} is not declared")

    def address_of(self, variable: Storage) -> Symbol:
        self.loader.used[variable.name] = variable
        return Symbol(variable.name)

    def slip(self, slip: Slip, at: int) -> None:
        if slip != "empty statement":
            raise self.tokens.locate(ParseError(f"this is not PTX: {slip}"), at)

    def unreadable(self, error: PtxError, tokens: range) -> Sequence[Name]:
        """Takes the statements that only a module has."""
        words, find = self.tokens.items[tokens.start : tokens.stop], self.parser.scopes.find
        guard = []
        if words[:1] == ["@"]:
            guard = words[:3] if words[1:2] == ["!"] else words[:2]
        first, *rest = words[len(guard) :] or [""]
        if first.partition(".")[0] == "call" and (call := _CALL.fullmatch("".join(rest))):
            self.note_call(guard, *call.groups(""), at=tokens.start)
        elif first == ".branchtargets":
            table = find(self.tokens.items[tokens.start - 2], tokens.start)
            self.tables[table] = [find(word, tokens.start) for word in rest if word != ","]
        elif first.split(".")[:2] in (["", "shared"], ["", "local"], ["", "param"]):
            self.declare(" ".join(words), tokens.start)
        elif first == ".pragma" and (mask := _USED_BYTES.search("".join(rest))):
            self.used_bytes[tokens.start] = int(mask[1], 0)
        elif first not in (".pragma", ".callprototype", ".calltargets"):
            raise error
        return ()

    def note_call(self, guard: list[str], *parts: str, at: int) -> None:
        (results, callee, arguments), find = parts, self.parser.scopes.find
        given = []
        for word in filter(None, f"{results},{arguments}".split(",")):
            own = self.variables.get(entity) if (entity := find(word, at)) else None
            if not (own := own or self.parameters.get(word)):
                raise self.tokens.error(at, f"each argument of a call is a .param, but not {word}")
            given.append(own)
        condition, pointer = guard and find(guard[-1], at), find(callee, at)
        if guard and not (condition and condition.type is pred):
            raise self.tokens.error(at, "a guard is a predicate register")
        holds = self.ref(condition)._replace(negated="!" in guard) if condition else None
        self.calls[at] = holds, self.ref(pointer) if pointer and pointer.type else callee, given

    def declare(self, text: str, at: int) -> None:
        try:
            variables = list(declared(text))
        except PtxError as error:
            raise self.tokens.locate(error, at) from None
        for variable in variables:
            entity = Entity(variable.name, "operand", at)
            self.parser.scopes.open[0].names[variable.name] = entity
            # Shared variables are static. Each call has its own local ones and parameters.
            own = variable._replace(space="local").tagged(self.end.first, at)
            is_static = variable.space == "shared"
            self.variables[entity] = variable.tagged(self.callers[-1], at) if is_static else own

    def add_line(self, line: Line, used_bytes: int) -> None:
        if len(self.program.operations) + len(self.program.labels) > 8 * limits.STATEMENTS:
            raise LimitError(f"a kernel has at most {8 * limits.STATEMENTS} statements, inlined")
        guard = None if line.guard is None else self.atom(line.guard)
        if not (guard is None or (isinstance(guard, Ref) and guard.type is pred)):
            raise OperandError("a guard is a predicate register")
        root = line.opcode.partition(".")[0]
        if line.kind == "label":
            self.place(self.atom(line.operands[0]))  # type: ignore[arg-type]
        elif line.at in self.calls:
            guard, callee, given = self.calls[line.at]
            if isinstance(callee, Ref):
                self.call_through(callee, given, guard, line.at)
            else:
                self.call(callee, given, guard, line.at)
        elif line.kind != "instruction":
            return
        elif root == "call":
            if [*map(type, line.operands)] != [Symbol]:
                raise OperandError("a call names a function, and then its .param arguments in ( )")
            self.call(str(line.operands[0]), [], guard, line.at)
        elif root == "ret":
            leave = Statement(JUMP, {"label": self.end}) if self.is_called else EXIT
            self.emit(leave, guard, line.at)
        elif root in ("alloca", "stacksave", "stackrestore"):
            self.lack(line.opcode, guard, line.at)
        elif root == "brx":
            self.branch_by_index(line, guard)
        else:
            operation = self.emit(self.statement(line), guard, line.at)
            operation.used_bytes = used_bytes if root == "ld" else -1

    def statement(self, line: Line) -> Statement:
        # A call's parameters lie in local memory.
        for spelled in ("st.param::func", "st.param", "ld.param::func"):
            line.opcode = line.opcode.replace(spelled, spelled[:3] + "local")
        found = readings(line)
        form, pairs = next((r for r in found if fits_types(r[1], lambda e: e.type)), found[0])
        arguments: dict[str, Argument] = {}
        for slot, leaves in pairs:
            atoms = tuple(map(self.atom, leaves))
            if slot.address and slot.type is generic_ptr and isinstance(own := atoms[0], Symbol):
                atoms = (Symbol(f"generic({own.name})", own.offset),)
            arguments[slot.name] = atoms[0] if len(atoms) == 1 else atoms
        return Statement(form, arguments, lambda ref: self.names[ref.first])

    def branch_by_index(self, line: Line, guard: Ref | None) -> None:
        names = [operand for operand in line.operands if isinstance(operand, Name)]
        table = self.tables.get(names[1].entity) if len(names) == 2 else None
        if not table or not all(entity and entity.kind == "label" for entity in table):
            raise OperandError("brx.idx takes a register and a list of .branchtargets")
        labels = [self.ref(entity) for entity in table if entity]
        self.jump(self.end, guard, line.at).branch_by(self.ref(names[0].entity), labels)

    def call(self, name: str, given: Sequence[Storage], guard: Ref | None, at: int) -> None:
        callee = self.module.routines.get(name)
        if provided := _PROVIDED.get((name, len(given))):
            statement, function = provided
            self.loader.used.update((own.name, own) for own in given)
            meaning = Meaning(partial(function, [own.name for own in given]), is_pure=False)
            self.emit(statement, guard, at).meaning = meaning
        elif callee and callee.body and name not in self.callers:
            if len(given) != (count := len(callee.parameters)):
                raise OperandError(f"{name} has {count} results and parameters in .param")
            after = self.program.new_ref(label)
            if guard:
                self.jump(after, guard._replace(negated=not guard.negated), at)
            _Body(self.loader, callee, given, self.callers).add()
            self.place(after)
        else:
            sort = "a recursive" if callee and callee.body else "an external"
            self.lack(f"{sort} call of {name}", guard, at)

    def call_through(
        self, pointer: Ref, given: Sequence[Storage], guard: Ref | None, at: int
    ) -> None:
        """A branch by the function's address to an inlined copy of each whose parameters fit."""
        after, wrong = self.program.new_ref(label), self.program.new_ref(label)
        branch, labels = self.jump(after, guard, at), [wrong]
        self.jump(after, None, at)
        for name in self.loader.functions:
            formal = self.module.routines[name].parameters
            fits = [own.size for own in formal] == [actual.size for actual in given]
            labels += wrong, self.program.new_ref(label) if fits else wrong
            if fits:
                self.place(labels[-1])
                self.call(name, given, None, at)
                self.jump(after, None, at)
        branch.branch_by(pointer, labels)
        self.place(wrong)
        self.emit(_TRAP, None, at)
        self.place(after)

    def lack(self, what: str, guard: Ref | None, at: int) -> None:
        """An error for a thread that gets there."""
        self.emit(_opaque(what), guard, at)

    def place(self, own: Ref) -> None:
        self.emit(Statement(PLACE, {"label": own}), None, 0)

    def jump(self, target: Ref, guard: Ref | None, at: int) -> Operation:
        return self.emit(Statement(JUMP, {"label": target}), guard, at)

    def emit(self, statement: Statement, guard: Ref | None, at: int) -> Operation:
        return self.program.add(statement, guard, partial(self.place_of, at))

    def place_of(self, at: int) -> str:
        offset = self.tokens.locate(PtxError(), at).offset or 0
        return self.module.place_of(self.start + offset)

    def atom(self, leaf: Leaf) -> Atom:
        if isinstance(leaf, Special) and (variable := _SYSTEM.get(leaf)):
            symbol = self.address_of(variable)
            return symbol if variable is RESERVED else leaf
        if not isinstance(leaf, Name):
            return leaf
        if not isinstance(leaf.offset, int):
            raise OperandError(f"an offset is an integer, not {leaf.offset.name}")
        if leaf.entity in self.variables:
            return self.address_of(self.variables[leaf.entity]) + leaf.offset
        ref = self.ref(leaf.entity)
        is_plain = not (leaf.negated or leaf.offset)
        return ref if is_plain else ref._replace(negated=leaf.negated, offset=leaf.offset)

    def ref(self, entity: Entity) -> Ref:
        if entity not in self.refs:
            if entity.type is None:
                raise OperandError(f"{entity.name} is a variable, and no register")
            self.refs[entity] = ref = self.program.new_ref(entity.type)
            self.names[ref.first] = entity.name
        return self.refs[entity]
