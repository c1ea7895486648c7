"""Sequences end to end in rows of one length.

Over rows that can be indexed and are the same in each epoch it follows a plan, and so has a length. Otherwise it packs
them as they come, into the same rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nock import columns, kernel
from nock.columns import tree
from nock.columns.ragged import Ragged, joined, offsets_of, ragged_of, spans_of
from nock.columns.spans import Spans
from nock.columns.spec import Spec, Specs
from nock.columns.tree import Element
from nock.errors import InvalidValueError, unknown, whole_number
from nock.pipeline.mapping import in_columns_or_lists
from nock.pipeline.node import ENDLESS, Block, Node, Pass, Request, Rows, Scan, consecutive
from nock.pipeline.pack_plans import EndToEnd, Segments, Whole
from nock.pipeline.regrouping import Sequences, located_elements
from nock.pipeline.reindex import reads_one_table
from nock.pipeline.selecting import select
from nock.pipeline.streamed import sources_of

BLOCK_TOKENS = 1 << 19
MOST_PLANNED_BYTES = 8 << 30  # Of a streamed source, which a plan would have to fetch before the first row.
_rows = kernel.load("rows")
_ADDED = ("segment_ids", "positions")


class Pack(Node):
    batched = False
    features = None
    names: list[str] | None = None  # With None, it packs one column of ids as `tokens`.
    best_fit = False
    plan: EndToEnd | Whole | None = None

    def __init__(
        self,
        parent: Node,
        length: int,
        column: Any,
        split: bool,
        separator: Any,
        pad_value: Any,
        names: Sequence[str] | None,
        best_fit: bool,
    ) -> None:
        super().__init__(parent)
        self.width, self.sequence = whole_number("length", length, 1), Sequences("pack", column)
        self.split, self.separator, self.pad_value, self.length = split and not best_fit, separator, pad_value, None
        self.label = f"pack({length}, column={column!r}, split={split}, separator={separator}, pad_value={pad_value})"
        if names is not None or best_fit:
            self.names, self.best_fit = (
                None if names is None else [names] if isinstance(names, str) else list(names),
                best_fit,
            )
            self.label = f"{self.label[:-1]}, columns={self.names}, best_fit={best_fit})"
        self.needs_positions = best_fit
        self._check_names()
        self._make_plan()

    def _check_names(self) -> None:
        if self.names is not None and (
            not self.names or self.sequence.column is not None or set(self.names) & set(_ADDED)
        ):
            raise InvalidValueError(
                "pack takes column or columns, which names at least one, and adds segment_ids and positions."
            )
        for option in (self.pad_value, self.separator):
            if isinstance(option, Mapping) and (strange := option.keys() - set(self.names or ["tokens"])):
                raise unknown("column", min(strange), self.names or ["tokens"])

    def _option(self, option: Any, name: str, default: Any) -> Any:
        return option.get(name, default) if isinstance(option, Mapping) else option

    @property
    def spec(self) -> Specs:
        specs = {name: tree.at(self.parent.spec, (name,)) for name in self.names or ()}
        own = {name: spec and Spec((self.width,), _widened(np.dtype(spec.dtype))) for name, spec in specs.items()}
        return own | dict.fromkeys(
            _ADDED if self.names else ("tokens", *_ADDED), Spec((self.width,), np.dtype(np.int32))
        )

    def samples(self) -> list[Any]:
        return []

    def varies(self, path: tree.Path) -> int:
        return 0

    # The sequences

    def _of_element(self, element: Element) -> dict[str, Ragged]:
        found = (
            {name: Sequences("pack", name)(element) for name in self.names}
            if self.names
            else {"tokens": self.sequence(element)}
        )
        return {
            name: ragged_of(values := np.asarray(each), np.array([0, len(values) if values.ndim else 0]))
            for name, each in found.items()
        }

    def _of_blocks(self, blocks: list[Block]) -> dict[str, Any]:
        """Each column is `Ragged`, or `Spans` if it was read as that."""
        if not all(isinstance(block, Rows) for block in blocks):
            rows = [self._of_element(element) for element in itertools.chain.from_iterable(blocks)]
            return {name: _joined([row[name].values for row in rows]) for name in rows[0]}
        parts: list[Any] = [block.columns for block in blocks]  # type: ignore[union-attr]
        batch = parts[0] if len(parts) == 1 else columns.concatenate([tree.map_leaves(joined, each) for each in parts])
        first = next(columns.unstack(tree.map_leaves(joined, columns.cut(batch, 0, 1))))
        self._of_element(first)  # It explains a wrong name.
        paths = {name: (name,) for name in self.names or ()} or {"tokens": self.sequence.path(first)}
        held = {name: tree.at(batch, path) for name, path in paths.items()}
        return {name: rows if isinstance(rows, (Ragged, Spans)) else _joined(list(rows)) for name, rows in held.items()}

    def _lengths(self, held: dict[str, Any], first_row: int | np.ndarray) -> np.ndarray:
        """Checks the sequences, and gives their lengths with any separator."""
        for name, given in held.items():
            rows = joined(given[:1]) if type(given) is Spans else given
            kinds, values = "iubf" if self.names else "iu", rows.values
            if (
                not isinstance(values, np.ndarray)
                or values.ndim != 1
                or rows.shapes is not None
                or (values.size and values.dtype.kind not in kinds)
            ):
                raise InvalidValueError(
                    f"pack needs a vector of token ids for {name!r}, not {rows.dtype} of shape {rows.shape[1:]}."
                )
        lengths = [rows.lengths for rows in held.values()]
        unequal: Any = np.flatnonzero((np.array(lengths) != lengths[0]).any(axis=0)) if len(lengths) > 1 else ()
        total = lengths[0] + bool(self.separator is not None)
        too_long: Any = () if self.split else np.flatnonzero(total > self.width)
        if len(unequal) or len(too_long):
            place = (unequal if len(unequal) else too_long)[0]
            row = first_row[place] if isinstance(first_row, np.ndarray) else first_row + place
            if len(unequal):
                found = ", ".join(f"{name!r} has {each[place]}" for name, each in zip(held, lengths, strict=True))
                raise InvalidValueError(f"pack needs columns of one length, but in row {row}, {found}.")
            raise InvalidValueError(
                f"A sequence of {total[place]} tokens does not fit {self.width}, in row {row}. Cut it, or allow "
                "split=True."
            )
        return total  # type: ignore[no-any-return]

    def _values(self, name: str, rows: Ragged) -> Ragged:
        """In the type that they are packed in, each with its separator."""
        values = (
            rows.values
            if rows.values.size
            else rows.values.astype(getattr(tree.at(self.spec, (name,)), "dtype", np.int64))
        )
        wide = values.astype(_widened(values.dtype) if self.names else np.int32, copy=False)
        if not np.can_cast(values.dtype, wide.dtype) and (wide != values).any():
            raise InvalidValueError(f"pack needs token ids that fit {wide.dtype}.")
        if self.separator is None:
            return ragged_of(wide, rows.offsets)
        mark = self._option(self.separator, name, self._option(self.pad_value, name, 0))
        return ragged_of(np.insert(wide, rows.offsets[1:], mark), rows.offsets + np.arange(len(rows) + 1))

    def _rows(self, held: dict[str, np.ndarray], lengths: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Rows from the values of segments of these lengths, of which each row has `counts`."""
        added = {name: np.empty((len(counts), self.width), np.int32) for name in _ADDED}
        _rows.number_segments(lengths, counts, *added.values())

        def dense(name: str, values: np.ndarray) -> Any:
            if len(values) == len(counts) * self.width:
                return values.reshape(-1, self.width)
            rows: Ragged = ragged_of(values, offsets_of(lengths)[offsets_of(counts)])
            return rows.pad(self._option(self.pad_value, name, 0), length=self.width)

        return {name: dense(name, values) for name, values in held.items()} | added

    # By a plan

    def _make_plan(self) -> None:
        parent = self.parent
        sizes = [source.table.sizes for source in sources_of(parent) if not source.table.is_mapped]
        is_steady = not any(randomness.each_epoch for randomness, _ in parent.random_steps())
        can_plan = parent.length not in (None, ENDLESS) and is_steady and not parent.batched
        if (
            can_plan
            and (self.best_fit or sum(map(sum, sizes)) <= MOST_PLANNED_BYTES)
            and (lengths := self._all_lengths()) is not None
        ):
            self.plan = EndToEnd(lengths, self.width) if self.split else Whole(lengths, self.width, self.best_fit)
            self.length, self.was_stream = self.plan.length, not self.best_fit
        elif self.best_fit:
            raise InvalidValueError(
                "best_fit=True makes a plan from all the lengths, so its rows must have a length, and be the same in "
                "each epoch. Pack before you shuffle, and call .cache() after a filter."
            )

    def _narrow(self) -> Node:
        """The parent, without the columns that are not packed."""
        names = self.names or [self.sequence.column]
        is_plain = not any(node.learns_spec for node in self.parent.walk())
        return (
            select(self.parent, names)
            if is_plain and isinstance(self.parent.spec, dict) and None not in names
            else self.parent
        )

    def _all_lengths(self) -> np.ndarray | None:
        """None if a function gives other lengths when it is called again, as one that crops at random does."""
        total, parent = self.parent.finite_length("pack"), self._narrow()
        lengths = np.empty(total, np.uint16 if not self.split and self.width < 2**16 else np.uint32)
        with Pass({}) as run:
            done = 0
            for block in in_columns_or_lists(run.read(parent, consecutive(0, total, 0))):
                lengths[done : done + len(block)] = self._lengths(self._of_blocks([block]), done)
                done += len(block)
            if total and any(node.learns_spec for node in parent.walk()):
                again = list(run.read(parent, [Request(np.arange(min(total, 16)), 0)]))
                return lengths if (self._lengths(self._of_blocks(again), 0) == lengths[:16]).all() else None
        return lengths

    def read(self, requests: Iterable[Request], run: Pass) -> Iterator[Block]:
        assert self.plan
        parent = self._narrow()
        if self.separator is None and reads_one_table(parent):
            run = run.with_settings(takes_spans=True)
        for request in requests:
            size = max(1, BLOCK_TOKENS // self.width // request.unit) * request.unit
            for start in range(0, len(request), size):
                segments = self.plan.segments(request.rows[start : start + size])
                blocks = list(run.read(parent, [Request(segments.sequences, 0, len(segments.sequences))]))
                yield Rows(self._planned(self._of_blocks(blocks), segments), len(segments.counts))

    def _planned(self, held: dict[str, Any], segments: Segments) -> dict[str, np.ndarray]:
        if len(changed := np.flatnonzero(self._lengths(held, segments.sequences) != segments.whole)):
            raise InvalidValueError(
                f"Row {segments.sequences[changed[0]]} has another length than when pack made its plan. Put what is "
                "random in random_map, or call .cache() before pack."
            )
        values = {name: self._in_segments(name, rows, segments) for name, rows in held.items()}
        return self._rows(values, segments.lengths, segments.counts)

    def _in_segments(self, name: str, rows: Ragged | Spans, segments: Segments) -> np.ndarray:
        if isinstance(rows, Spans):
            return self._values(name, joined(rows.part(segments.starts, segments.lengths))).values  # type: ignore[no-any-return]
        whole = self._values(name, rows)
        spans = spans_of(np.ascontiguousarray(whole.values), whole.offsets)
        return spans.part(segments.starts, segments.lengths).end_to_end() if self.split else whole.values

    # As they come

    def _row(self, pieces: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        lengths = np.array([len(next(iter(piece.values()))) for piece in pieces])
        held = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        return {name: rows[0] for name, rows in self._rows(held, lengths, np.array([len(pieces)])).items()}

    def stream(self, cursor: Any, epoch: int, run: Pass) -> Scan:
        after, used = cursor or (None, 0)
        pieces: list[dict[str, np.ndarray]] = []
        room = self.width
        for number, (element, before, after) in enumerate(located_elements(self.parent, after, epoch, run)):  # noqa: B020
            held = self._of_element(element)
            length = int(self._lengths(held, before if isinstance(before, int) else number)[0])
            values = {name: self._values(name, rows).values for name, rows in held.items()}
            if length > room and not self.split:
                yield self._row(pieces), (before, 0)
                pieces, room = [], self.width
            while used < length:
                count = min(room, length - used)
                pieces.append({name: each[used : used + count] for name, each in values.items()})
                used, room = used + count, room - count
                if not room:
                    yield self._row(pieces), (before, used) if used < length else (after, 0)
                    pieces, room = [], self.width
            used = 0
        if pieces:
            yield self._row(pieces), (after, 0)


def _widened(dtype: np.dtype) -> np.dtype:
    """Ids come out as int64, which PyTorch's losses ask of labels, and which holds a pad value such as -100."""
    return np.dtype(np.int64) if dtype.kind in "iu" else dtype


def _joined(rows: list[Any]) -> Ragged:
    """A missing row has no ids."""
    rows = [() if row is None else row for row in rows]
    filled = [row for row in rows if len(row)]
    return ragged_of(np.concatenate(filled or [np.zeros(0, np.int64)]), offsets_of(list(map(len, rows))))
