"""A scripted model's call of the action `edit`."""

from tests.models import call


def edit(path, find, replace):
    return call("edit", path=path, find=find, replace=replace)
