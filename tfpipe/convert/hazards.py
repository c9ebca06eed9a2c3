"""What code does that decides whether it may run inside a map function, and in parallel.

`code` is always a list of nodes from `calls.reached`.
"""

import builtins
import re
from collections.abc import Sequence

import libcst as cst

from tfpipe.convert import calls, classes, nodes, queue_api, trace
from tfpipe.convert.script import Left, Script

MAKES_VARIABLES = re.compile(
    r"tf\.(Variable|get_variable|get_local_variable|train\.get_or_create_global_step)"
    r"|(tf\.(contrib\.|keras\.)?layers|tf\.contrib\.slim|tf_slim)\..*"
)
_OUTLIVES_THE_MAP = {
    MAKES_VARIABLES: "makes a variable",
    re.compile(r"tf\.(summary\..*|\w+_summary)"): "adds a summary",
    re.compile(r"tf\.add_to_collections?"): "adds to a collection",
    re.compile(r"tf\.(sparse_)?placeholder(_with_default)?"): "makes a placeholder",
    re.compile(r"tf\.(contrib\.)?lookup\..*"): "makes a lookup table",
    re.compile(r"tf\.(assign\w*|scatter_(add|sub|update)|count_up_to)"): "changes a variable",
}
_DRAWS = re.compile(
    r"tf\.(random[._].*|truncated_normal|multinomial|nn\.dropout|py_func(tion)?|numpy_function"
    r"|image\.(random_.*|sample_distorted_bounding_box))"
)
_MAY_VARY = re.compile(
    r"random|sampl|dropout|shuffle|distort|distribution|multinomial|truncated|noise|print|time"
    r"|contrib|keras|raw_ops|python\.|uniform",
    re.IGNORECASE,
)
_CALLS_PYTHON = re.compile(r"tf\.(py_func(tion)?|numpy_function)")
_MAKES_SPARSE = re.compile(r"tf\.(io\.|sparse\.)?(VarLenFeature|SparseTensor|string_split)")
_MAKES_DENSE = re.compile(
    r"tf\.(sparse_tensor_to_dense|sparse[._]to_dense|(io\.)?serialize_sparse)"
)
_HARMLESS_MODULES = {"tf", "numpy", "math", "os", "logging", "collections", "six", "sys"}


def check_map_code(script: Script, code: Sequence[cst.CSTNode]) -> None:
    """Raises Left if `code` would not mean the same inside a map function."""
    inside = set(code)
    for call in calls.among(code):
        name = script.qualified(call)
        if queue_api.is_unsupported(name):
            raise queue_api.unsupported(script, call)
        if queue_api.is_queue_call(name):
            raise Left(call, "a second queue feeds the same examples")
        if nodes.method_name(call) in ("run", "eval", "enqueue", "enqueue_many") and not name:
            raise Left(call, "single examples are also used here, outside the batches")
        for pattern, what in _OUTLIVES_THE_MAP.items():
            if pattern.fullmatch(name):
                raise Left(call, f"this {what}, which a map function cannot do")
    for node in code:
        if isinstance(node, cst.Global | cst.Nonlocal):
            raise Left(node, "per-example code sets a variable outside its function")
        if isinstance(node, cst.FunctionDef):
            flow = script.flow(node)
            for use in flow.uses.values():
                made = classes.set_by_other_methods(script, use.node)
                if use.path[0] not in flow.local_names:
                    made += [binding.node for binding in script.definitions(use.node)]
                if not inside.issuperset(made) and draws(script, use.node):
                    shown = ".".join(use.path)
                    raise Left(
                        use.node, f"`{shown}` must be made per example, but is made elsewhere"
                    )


def draws(script: Script, value: cst.CSTNode) -> bool:
    """Whether `value` is a tensor that changes each time it is computed.

    Raises Left if it also changes in a way that moving its code cannot keep.
    """
    found = False
    for call in trace.behind(script, value):
        name = script.qualified(call)
        if queue_api.is_queue_call(name) or nodes.method_name(call) in queue_api.DEQUEUES:
            raise Left(call, "a second queue feeds the same examples")
        if MAKES_VARIABLES.fullmatch(name) or name == "tf.placeholder":
            raise Left(call, "the pipeline reads this tensor, and tf.data would freeze its value")
        found |= _DRAWS.fullmatch(name) is not None
    return found


def check_fixed(script: Script, value: cst.CSTNode) -> None:
    """Raises Left unless a stage's setting or source is the same each time it is computed."""
    fed = (
        script.qualified(c) == "tf.placeholder_with_default" for c in trace.behind(script, value)
    )
    if draws(script, value) or any(fed):
        raise Left(value, "this tensor can change as the job runs, and tf.data reads it only once")


def has_seeded_op(script: Script, code: Sequence[cst.CSTNode]) -> bool:
    """Ops with one seed stay in step only if examples pass through them one at a time."""
    for call in calls.among(code):
        for argument in call.args:
            named = argument.keyword is not None and "seed" in argument.keyword.value.lower()
            if named and script.code(argument.value) != "None":
                return True
        name = script.qualified(call)
        positional = sum(argument.keyword is None for argument in call.args)
        if _DRAWS.fullmatch(name) and positional > _arguments_before_seed(name):
            return True
    return False


def _arguments_before_seed(name: str) -> int:
    counts = {"flip": 1, "shuffle": 1, "crop": 2, "brightness": 2, "hue": 2, "box": 2}
    counts |= {"multinomial": 2, "contrast": 3, "saturation": 3, "quality": 3, "dropout": 3}
    words = re.split(r"[._]", name)
    return next((counts[word] for word in words if word in counts), 4)


def may_depend_on_order(script: Script, code: Sequence[cst.CSTNode]) -> bool:
    """True for Python callbacks, code of other libraries, and draws under a graph seed."""
    file = script.file_of(code[0]) if code else None
    nearby = script.modules.in_programs_with(file) if file else ()
    seeded = any(b"set_random_seed" in script.sources[other] for other in nearby)
    for call in calls.among(code):
        name = script.qualified(call)
        if _CALLS_PYTHON.fullmatch(name) or (seeded and _DRAWS.fullmatch(name)):
            return True
        if name and name.partition(".")[0] not in _HARMLESS_MODULES:
            return True
        if not name and _is_unseen_function(script, call):
            return True
    return False


def _is_unseen_function(script: Script, call: cst.Call) -> bool:
    if calls.callee(script, call):
        return False
    if isinstance(classes.definition_of(script, call.func), cst.ClassDef):
        return False
    if isinstance(call.func, cst.Name):
        found = [binding.node for binding in script.definitions(call.func)]
        return bool(found) or not hasattr(builtins, call.func.value)
    known = {"set_shape", "get_shape", "as_list", "append", "format", "read", "items", "join"}
    return nodes.method_name(call) not in known


def is_plainly_pure(script: Script, code: Sequence[cst.CSTNode]) -> bool:
    """Whether the same input gives the same output, as far as the names of its calls can show."""
    names = map(script.qualified, calls.among(code))
    return not may_depend_on_order(script, code) and not any(map(_MAY_VARY.search, names))


def may_be_sparse(script: Script, code: Sequence[cst.CSTNode]) -> bool:
    """Whether the code makes more sparse tensors than it makes dense again."""
    names = [script.qualified(call) for call in calls.among(code)]
    dense = sum(isinstance(node, cst.Attribute) and node.attr.value == "values" for node in code)
    dense += sum(_MAKES_DENSE.fullmatch(name) is not None for name in names)
    return sum(_MAKES_SPARSE.fullmatch(name) is not None for name in names) > dense
