"""The type hints of keywords are the only part of an option that is written twice."""

import inspect

import pytest

import ripplestream as rs
from ripplestream import _native, _options


def test_each_option_has_a_type_hint_and_each_hint_an_option():
    hints = [
        (rs.Store.ingest, _options.IngestOptions, {"inputs", "plugin"}),
        (rs.Store.export, _options.ExportOptions, {"name", "output", "plugin"}),
        (rs.Store.push, _options.TransferOptions, {"replica"}),
    ]
    for declared, (method, options, own) in zip(_native.keywords(), hints, strict=True):
        named = set(inspect.signature(method).parameters) - {"self", "options"} - own
        assert named | options.__optional_keys__ == set(declared)


def test_an_error_says_whether_a_retry_can_help(store):
    with pytest.raises(rs.StoreError) as locked:
        rs.Store(store.path)
    with pytest.raises(rs.UsageError, match="window='many' is not valid") as misused:
        store.write_series("tank", [1], window="many")
    assert [(it.value.kind, it.value.can_retry) for it in (locked, misused)] == [
        ("unavailable", True),
        ("usage", False),
    ]
