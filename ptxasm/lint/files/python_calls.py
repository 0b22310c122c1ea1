"""The functions that take inline asm in Python, and what their arguments mean."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from ptxasm.lint.constraints import Setting
from ptxasm.lint.files.choices import Unknown
from ptxasm.lint.files.python_values import Evaluator, bind_arguments
from ptxasm.lint.files.sites import InlineAsm, operand_items
from ptxasm.lint.findings import Cure, Finding, Kind, Position
from ptxasm.lint.traced import HOLE, Edit, Traced


class Api(NamedTuple):
    """The names of a function's parameters, in order and by their meaning."""

    positional: str
    template: str
    constraints: str = "constraints"
    arguments: str = "args"
    flag: str = "is_pure"
    #: What the flag is when it is left out.
    default: bool = False
    #: The parameter with the type of each result.
    results: str = ""

    def has_side_effects(self, flag: object) -> bool:
        return bool(flag) != (self.flag == "is_pure")


TRITON = Api("asm constraints args dtype is_pure pack", "asm", results="dtype")
GLUON = Api("asm constraints args result_types is_pure", "asm")
TORCH = Api("", "asm_str", default=True, results="dtype")
MLIR = Api(
    "res operands_ asm_string constraints", "asm_string", "constraints", "operands_",
    "has_side_effects",
)  # fmt: skip
LLVMLITE = Api("ftype asm constraint args side_effect", "asm", "constraint", flag="side_effect")
LLVMLITE_VALUE = LLVMLITE._replace(positional="ftype asm constraint side_effect")
CUTE = Api("ptx_code", "ptx_code", flag="has_side_effects", default=True)
NVVM = CUTE._replace(positional="write_only_args read_only_args read_write_args ptx_code")

_FLOAT_OR_INTEGER = re.compile(r"\b(?:u?int|b?float)(1|8|16|32|64)(?:e\w+)?$")


def api_of(name: str, call: ast.Call) -> Api | None:
    """`name` is the callee's full name, as far as the file's imports tell it."""
    *owners, last = name.split(".")
    keywords = {keyword.arg for keyword in call.keywords}
    if last == "inline_asm_elementwise":
        return TORCH if "asm_str" in keywords else TRITON
    if last == "inline_asm" and {"gluon", "gl", "ttgl"} & set(owners):
        return GLUON
    is_mlir = "llvm" in name or keywords & {"asm_string", "has_side_effects"}
    if last in ("inline_asm", "InlineAsmOp") and is_mlir:
        return MLIR
    if last == "InlineAsm" and len(call.args) + len(keywords) >= 3:
        return LLVMLITE_VALUE
    if last == "asm" and owners and "ptxasm" not in owners and len(call.args) + len(keywords) >= 5:
        return LLVMLITE
    is_wrapper = "inline_ptx" in last and keywords & {"read_only_args", "write_only_types"}
    if (last == "inline_ptx" or is_wrapper) and not name.startswith("numba"):
        is_raw = len(call.args) == 4 or "write_only_args" in keywords
        return NVVM if is_raw else CUTE if len(call.args) < 2 else None
    return None


class AsmCall:
    """A call's arguments under one set of choices. What cannot be known raises `Unknown`."""

    def __init__(self, call: ast.Call, api: Api, evaluator: Evaluator) -> None:
        self.file, self.call, self.api, self.evaluator = evaluator.file, call, api, evaluator
        self.given = bind_arguments(call, api.positional.split())
        self.template = self._string(api.template)
        flag = self.given.get(api.flag)
        value = evaluator.known(flag, "unknown") if flag else api.default
        self.side_effects = not isinstance(value, int | None) or api.has_side_effects(value)
        statement = self.file.parent[call]
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        self.discarded = isinstance(statement, ast.Expr) or [*map(ast.unparse, targets)] == ["_"]
        #: For each of the call's results, the variable that gets it.
        self.targets = [ast.unparse(n) for t in targets[:1] for n in getattr(t, "elts", [t])]

    def read(self) -> InlineAsm:
        api = self.api
        constraints = self._constraints()
        items = [item[1] for item in operand_items(constraints.text)]
        outputs = sum(item[0] in "=+" for item in items)
        inputs = len(items) - outputs
        arguments = self.evaluator.elements(self.given.get(api.arguments))
        arguments = [*self.call.args] if api is TORCH else arguments
        pack = self.evaluator.known(self.given["pack"]) if "pack" in self.given else 1
        is_llvmlite = api.flag == LLVMLITE.flag
        setting = Setting(
            self.side_effects, clobber_keeps=is_llvmlite,
            convergent=not is_llvmlite or "convergent" in self.file.source.text,
            discarded=self.discarded, needs_result=bool(api.results),
        )  # fmt: skip
        bits = self._result_bits()
        faults = []
        if api is not GLUON and type(pack) is int and pack > 0 and "+" not in constraints.text:
            count = None if arguments is None else len(arguments)
            causes = self._miscounts(outputs, inputs, count, pack)
            correction = "give one constraint for each register"
            faults = [Finding("constraint", Position(operand=0), c, correction) for c in causes]
        additions: dict[Cure, Edit | None] = {"side-effects": self.with_side_effects()}
        # Within `",".join(["r"] * n)` there is no one place for a clobber.
        if items and isinstance(node := self.given.get(api.constraints), ast.Call):
            end = self.file.end(node)
            additions["clobber"] = Edit(end, end, ' + ",~{memory}"')
        return InlineAsm(
            "llvm", self.template, constraints, setting,
            values=_spread(self.targets, outputs) + _spread(spelled(arguments), inputs),
            value_bits=bits if pack == 1 and len(bits) == outputs else (),
            additions=additions, faults=faults, corrections=self.corrections(),
        )  # fmt: skip

    def corrections(self) -> dict[Kind, str | None]:
        if self.api is TORCH:
            return {"side-effects": "torch takes only pure asm, so use Triton"}
        return {
            "side-effects": f"give {self.api.flag}={self.api.has_side_effects(True)}",
            "convergent": 'call an ir.InlineAsm with attrs=("convergent",)',
        }

    def with_side_effects(self) -> Edit | None:
        api, file = self.api, self.file
        flag, wanted = self.given.get(api.flag), str(api.has_side_effects(True))
        if api is TORCH or not (flag is None or isinstance(flag, ast.Constant)):
            return None
        if flag:
            return Edit(file.start(flag), file.end(flag), wanted)
        # Only the call's own parenthesis is surely outside those around its last argument.
        end = file.end(self.call) - 1
        last = max([*map(file.end, self.call.args), *map(file.end, self.call.keywords)])
        between = re.sub(r"#.*", "", file.source.text[last:end])
        if ")" not in between:
            return Edit(last, last, f", {api.flag}={wanted}")
        return Edit(end, end, f"{',' * (',' not in between)} {api.flag}={wanted}")

    def _string(self, parameter: str) -> Traced:
        value = self.evaluator.known(self.given.get(parameter))
        if not isinstance(value, Traced) or HOLE in value.text:
            raise Unknown
        return value

    def _constraints(self) -> Traced:
        comma = Traced.computed(",", self.file.start(self.call))
        node = self.given.get(self.api.constraints)
        groups = self.evaluator.known(node) if node else []
        if self.api is not GLUON or not isinstance(groups, list):
            return self._string(self.api.constraints)
        # Each is repeated for the elements of its tensor, so only scalars leave no doubt.
        numbers = {int(number) for number in re.findall(r"\$\{?(\d{1,9})", self.template.text)}
        are_scalars = not groups or numbers == set(range(len(groups)))
        if not (are_scalars and all(isinstance(group, Traced) for group in groups)):
            raise Unknown
        found = Traced.joined([part for group in groups for part in (comma, group)][1:])
        return Traced.joined([found, comma.changed_to("")])

    def _result_bits(self) -> list[int]:
        """The width of each result's elements, with 0 for an unknown one."""
        node = self.given.get(self.api.results)
        types = self.evaluator.elements(node) or [node] * isinstance(node, ast.Attribute)
        matches = map(_FLOAT_OR_INTEGER.search, spelled(types))
        return [int(match[1]) if match else 0 for match in matches]

    def _miscounts(self, outputs: int, inputs: int, count: int | None, pack: int) -> Iterator[str]:
        """Where constraints and values differ in number, hosts crash or say nothing."""
        bits, packed = self._result_bits(), f" with pack={pack}" * (pack > 1)
        if bits and all(width > 1 for width in bits):
            wanted = sum(_registers(width, pack) for width in bits)
            if wanted != outputs:
                yield f"the results{packed} take {wanted} output(s), but there are {outputs}"
        result = self.given.get("res")
        if isinstance(result, ast.Constant) and result.value is None and outputs:
            yield f"the call has no result, but there are {outputs} output(s)"
        # A descriptor in Gluon takes one register, whatever the pack.
        least = 1 if "gluon" in self.file.source.text else _registers(8, pack)
        if count is not None and not count * least <= inputs <= count * pack:
            yield f"the call passes {count} value(s){packed}, but there are {inputs} input(s)"


def spelled(nodes: list[ast.expr | None] | None) -> list[str]:
    return [ast.unparse(node) if node else "" for node in nodes or ()]


def _registers(bits: int, pack: int) -> int:
    """Triton puts narrow elements together in 32 bits."""
    return pack // min(max(32 // bits, 1), pack)


def _spread(values: list[str], count: int) -> list[str]:
    """The value of each of `count` registers, if each has its own."""
    return values if len(values) == count else [""] * count
