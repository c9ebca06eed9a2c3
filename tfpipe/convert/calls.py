"""Follows calls between the functions of one file."""

from collections.abc import Callable, Iterator, Sequence

import libcst as cst

from tfpipe.convert import nodes
from tfpipe.convert.script import Left, Script

_NOT_A_TENSOR_ANY_MORE = {"run", "eval", "get_shape"}
_SEQUENCE_MAKERS = {"decode_csv", "unstack", "split", "slice_input_producer", "next_batch"}


def callee(script: Script, call: cst.Call) -> cst.FunctionDef | None:
    """The function or method of this file that `call` certainly calls."""
    if isinstance(call.func, cst.Name):
        found = [binding.node for binding in script.definitions(call.func)]
        return found[0] if len(found) == 1 and isinstance(found[0], cst.FunctionDef) else None
    if not isinstance(call.func, cst.Attribute) or not isinstance(call.func.value, cst.Name):
        return None
    owner = _class_of(script, call.func.value)
    if owner is None:
        return None
    # Only a name that no other class here defines is safe from being overridden.
    named = [
        function
        for function in script.find(cst.FunctionDef)
        if function.name.value == call.func.attr.value and is_method(script, function)
    ]
    return named[0] if len(named) == 1 and script.scope_of(named[0]) is owner else None


def _class_of(script: Script, name: cst.Name) -> cst.CSTNode | None:
    if name.value in ("self", "cls"):
        return next((a for a in script.ancestors(name) if isinstance(a, cst.ClassDef)), None)
    made = script.value_of(name)
    if isinstance(made, cst.Call) and isinstance(made.func, cst.Name):
        found = [binding.node for binding in script.definitions(made.func)]
        return found[0] if len(found) == 1 and isinstance(found[0], cst.ClassDef) else None
    return None


def is_method(script: Script, function: cst.FunctionDef) -> bool:
    return isinstance(script.scope_of(function), cst.ClassDef)


def references(script: Script, function: cst.FunctionDef) -> list[cst.CSTNode]:
    """Every mention that may mean `function`: the call where it is called, else the name."""
    names: list[cst.CSTNode]
    if is_method(script, function):
        names = [
            attribute
            for attribute in script.find(cst.Attribute)
            if attribute.attr.value == function.name.value
            and not script.qualified(attribute)
            and not script.qualified(script.value_of(attribute.value) or attribute)
        ]
    else:
        binding = script.flow(script.scope_of(function)).bindings.get(function)
        names = [use.node for use in binding.uses] if binding else []
    parents = ((name, script.parent(name)) for name in names)
    found = [p if isinstance(p, cst.Call) and p.func is name else name for name, p in parents]
    return sorted(found, key=script.position)


def parameters(script: Script, function: cst.FunctionDef) -> list[cst.Param]:
    """The named parameters that a caller supplies."""
    given = [*function.params.posonly_params, *function.params.params]
    is_static = any(script.code(d.decorator) == "staticmethod" for d in function.decorators)
    skip = is_method(script, function) and not is_static
    return [*given[skip:], *function.params.kwonly_params]


def arguments(
    script: Script, call: cst.Call, function: cst.FunctionDef
) -> dict[cst.Param, cst.Arg]:
    by_name = {parameter.name.value: parameter for parameter in parameters(script, function)}
    bound = nodes.bind_arguments(call, list(by_name))
    if bound is None or isinstance(function.params.star_arg, cst.Param):
        raise Left(call, f"the arguments of {function.name.value}() are not all written out")
    return {by_name[name]: argument for name, argument in bound.items()}


def returns(script: Script, function: cst.FunctionDef) -> list[cst.Return]:
    return [r for r in script.find(cst.Return, function) if script.scope_of(r) is function]


def reached(
    script: Script,
    code: Sequence[cst.CSTNode],
    dropped: Callable[[cst.CSTNode], bool] = lambda node: False,
) -> list[cst.CSTNode]:
    """The nodes of `code`, and of every function or class here that it may call or pass on."""
    found: dict[cst.CSTNode, None] = {}
    pending = list(reversed(code))
    while pending:
        for node in script.find(cst.CSTNode, pending.pop()):
            if node in found or dropped(node):
                continue
            found[node] = None
            helpers: list[cst.CSTNode | None] = []
            if isinstance(node, cst.Call):
                helpers = [callee(script, node)]
            elif isinstance(node, cst.Name) and node in script.flow(script.scope_of(node)).uses:
                helpers = [binding.node for binding in script.definitions(node)]
            pending += [h for h in helpers if isinstance(h, cst.FunctionDef | cst.ClassDef)]
    return list(found)


def among(found: Sequence[cst.CSTNode]) -> list[cst.Call]:
    return [node for node in found if isinstance(node, cst.Call)]


def behind(
    script: Script, value: cst.CSTNode, stop: Callable[[cst.Call], bool] = lambda call: False
) -> Iterator[cst.Call]:
    """The calls whose results may flow into `value`, looking no further back than `stop`."""
    pending, seen = [value], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, cst.Call):
            if nodes.method_name(node) in _NOT_A_TENSOR_ANY_MORE:
                continue
            yield node
            if stop(node):
                continue
            if function := callee(script, node):
                pending += returns(script, function)
                continue
        if path := nodes.path_of(node):
            if not {"shape", "dtype", "get_shape"} & set(path[1:]):
                targets = [binding.node for binding in script.definitions(node)]
                for target in [*targets, *set_by_other_methods(script, node)]:
                    pending += _sources(script, target)
        elif isinstance(node, cst.Attribute | cst.Arg):
            pending.append(node.value)
        else:
            pending += node.children


def set_by_other_methods(script: Script, node: cst.CSTNode) -> list[cst.CSTNode]:
    """For `self.name`, the places in this file that may have set it before this method ran."""
    path = nodes.path_of(node) or ()
    if len(path) < 2 or path[0] != "self":
        return []
    if any(binding.path == path[:2] and binding.replaces for binding in script.definitions(node)):
        return []
    return [*script.assigned_attributes.get(path[1], ())]


def origins(script: Script, value: cst.CSTNode) -> list[cst.CSTNode]:
    """The expressions that may have made `value`, through variables, arguments and returns.

    Where the trail ends, the last node on it stands for whatever is unknown.
    """
    pending, seen, found = [value], set(), []
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        earlier: list[cst.CSTNode] = []
        if isinstance(node, cst.Call) and (function := callee(script, node)):
            earlier = [returned.value or returned for returned in returns(script, function)]
        elif isinstance(node, cst.Name):
            for target in (b.node for b in script.definitions(node) if b.replaces):
                earlier += _whole_values(script, target) or [target]
        pending += earlier
        if not earlier or node in earlier:
            found.append(node)
    return found or [value]


def _whole_values(script: Script, target: cst.CSTNode) -> list[cst.CSTNode]:
    """The expressions whose very value a binding takes, or none if they are not known."""
    if isinstance(target, cst.Param):
        passed = [a.value for a in _sources(script, target) if isinstance(a, cst.Arg)]
        return [*passed, target.default] if passed and target.default else [*passed]
    assignment = nodes.only_statement(script.statement_of(target))
    if not isinstance(assignment, cst.Assign):
        return []
    is_plain = isinstance(script.parent(target), cst.AssignTarget)
    return [assignment.value] if is_plain else _unpacked(script, assignment, target)


def _sources(script: Script, target: cst.CSTNode) -> list[cst.CSTNode]:
    """The expressions that give a binding its value."""
    if isinstance(target, cst.Param):
        function = script.scope_of(target)
        assert isinstance(function, cst.FunctionDef)
        names = [parameter.name.value for parameter in parameters(script, function)]
        sites = (r for r in references(script, function) if isinstance(r, cst.Call))
        bound = (nodes.bind_arguments(site, names) or {} for site in sites)
        return [given[target.name.value] for given in bound if target.name.value in given]
    if isinstance(target, cst.Call):
        return list(target.args)
    if isinstance(target, cst.FunctionDef | cst.ClassDef):
        return []
    for holder in script.ancestors(target):
        if isinstance(holder, cst.AugAssign):
            return [holder.value, holder.target]
        if isinstance(holder, cst.Assign) and (parts := _unpacked(script, holder, target)):
            return parts
        if isinstance(holder, cst.Assign | cst.AnnAssign | cst.NamedExpr):
            return [holder.value] if holder.value else []
        if isinstance(holder, cst.For) and script.contains(holder.target, target):
            return [holder.iter]
        if isinstance(holder, nodes.Statement):
            break
    return []


def _unpacked(script: Script, assignment: cst.Assign, target: cst.CSTNode) -> list[cst.CSTNode]:
    """The items that `target` takes, where tuples that are written out get unpacked."""
    targets = nodes.items(assignment.targets[0].target) or []
    value = assignment.value
    function = callee(script, value) if isinstance(value, cst.Call) else None
    wholes = [returned.value for returned in returns(script, function)] if function else [value]
    tuples = [nodes.items(whole) or [] for whole in wholes]
    if target not in targets or any(len(parts) != len(targets) for parts in tuples):
        return []
    return [
        part for parts in tuples for part, to in zip(parts, targets, strict=True) if to is target
    ]


def is_sequence(script: Script, value: cst.CSTNode | None, known: frozenset[cst.CSTNode]) -> bool:
    """Whether `value` is plainly a list or tuple. `known` holds the targets that are."""
    seen: set[cst.CSTNode] = set()
    while value is not None and value not in seen:
        seen.add(value)
        if isinstance(value, cst.List | cst.Tuple | cst.ListComp):
            return True
        if isinstance(value, cst.BinaryOperation):
            if isinstance(value.right, cst.List | cst.Tuple | cst.ListComp):
                return is_sequence(script, value.left, known)
            value = value.left if isinstance(value.left, cst.Subscript | cst.Name) else None
        elif isinstance(value, cst.Subscript):
            is_slice = len(value.slice) == 1 and isinstance(value.slice[0].slice, cst.Slice)
            value = value.value if is_slice else None
        elif isinstance(value, cst.Call):
            name = script.qualified(value).rpartition(".")[2]
            if name in _SEQUENCE_MAKERS or script.code(value.func) in ("list", "tuple"):
                return True
            function = callee(script, value)
            value = next((r.value for r in returns(script, function)), None) if function else None
        elif nodes.path_of(value):
            made = [b.node for b in script.definitions(value) if b.replaces]
            if known.intersection(made):
                return True
            given = [source for target in made[-1:] for source in _whole_values(script, target)]
            value = next(iter(given), None)
        else:
            break
    return False
