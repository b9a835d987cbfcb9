"""The shapes that a setting's type can have. The reader and the schema both go by them."""

from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec


class Call(dict[str, Any]):
    """An action and its arguments. The config may give the action's name alone."""


class Shape(Enum):
    LIMITED = auto()  # a type, with limits on its values
    EITHER = auto()  # one of several types
    CHOICE = auto()  # one of several values
    NAMED = auto()  # a table with any keys, whose values have one type
    LIST = auto()  # of one type; a single value stands for a list of one
    ROW = auto()  # a list with a type for each place
    TABLE = auto()  # with fixed keys
    SCALAR = auto()


def shape_of(kind: Any) -> tuple[Shape, Any]:
    """With the type that is inside it, or the several types, values or fields."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return Shape.LIMITED, arguments[0]
    if origin in (Union, UnionType):
        return Shape.EITHER, [each for each in arguments if each is not NoneType]
    if origin is Literal:
        return Shape.CHOICE, arguments
    if origin is dict:
        return Shape.NAMED, arguments[1]
    if origin is list or (origin is tuple and arguments[-1] is ...):
        return Shape.LIST, arguments[0]
    if origin is tuple:
        return Shape.ROW, arguments
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return Shape.TABLE, {field.encode_name: field for field in msgspec.structs.fields(kind)}
    return Shape.SCALAR, kind
