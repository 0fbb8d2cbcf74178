"""The page that lists every price of the cost model."""

from collections import defaultdict

from benchmarks.tables import markdown_table
from nkilib_ext.chips import AS_ON_TRN2, SCALED, TARGETS
from nkilib_ext.prices import Line, Price, Row, Source, Table, Term
from nkilib_ext.profiler.wording import ENGINE_NAMES

_INTRODUCTION = """# Prices

<!-- Generated from nkilib_ext/chips.py by `make docs`. -->

Every price of [the cost model](cost-model.md), with its [source](#sources). Times are in
nanoseconds from an instruction's start: until its *result* can be read, and the *hold* until its engine can start
another.

- n is the elements in each lane. On the Tensor Engine it is the result's columns, but no less than its lanes or 64,
  whichever is smaller. For `topk` it is four times the elements searched in a lane, plus k. A gather adds
  a quarter of its data's elements.
- An activation that scales by a (P, 1) operand always pays for two.
- Where AWS gives only a rate, the fixed part is that of a measured instruction like it.
- A stride is *wide* from 16 bytes on.
- A DMA's *rate* is in bytes a nanosecond for each of 16 DMA engines. Its *latency* runs from its issue to its data,
  less the transfer. Descriptors under 4 or 32 bytes take turns, even on different DMA engines.
"""
_OTHER_TARGETS = """## Other targets

Only what differs from Trn2 is listed for Trn3 and Trn1. Every other price is Trn2's, and counts as assumed. The
prices of instructions, and of the Vector Engine's operands, sums and changes of quadrant, are scaled by these clocks:
"""
_SHORT_DESCRIPTORS = """
The prices of short DMA descriptors are our own reading of a few dozen transfers in one kernel's profiles, so they are
rough.
"""
# A source's name, what we took from it, its repository on GitHub, and where in that
_SOURCES = (
    (
        "voyager-compiler",
        "Linear fits to single instructions on Trn2, strides, DMA latencies and the launch",
        "Joejoedesu/voyager-compiler",
        "`operand_characterization.json`, `native_characterization.json` and `docs/trainium-isa-model.md` at "
        "`9bdf4ee9`, `isa_characterization.json` at `49ef5cba`, `timing_trainium2.json` at `9de0f533`",
    ),
    (
        "neuron-neff-doc",
        "Profiler timestamps on Trn2: overlap, shuffles, DMA descriptors and the compiler's choices; function tables",
        "OswaldHe/neuron-neff-doc",
        "`figs/data/` at `0f5aa054`, `docs/generated/activation_functions.md`, and the model-written notes under "
        "`experiments/`",
    ),
    (
        "enginesmith",
        "The Tensor Engine's warming up, and DMA on two cores of Trn2, from model-written notes without their data",
        "xuanfeiren/enginesmith-llama8b-round011",
        "`source/NOTES.md` at `b7097f8e`",
    ),
    ("vllm-neuron", "The top-8 instructions", "jinhuang12/vllm-neuron", "a comment in `mla_dense_window.py`"),
    (
        "InferenceX",
        "Single instructions, DMA and barriers on Trn3, second silicon revision",
        "SemiAnalysisAI/InferenceX",
        "`ubenchX/trn3_*/results/` at `0783489e`",
    ),
    (
        "trn3-bench",
        "DMA within HBM and on two cores, and collectives, on Trn3",
        "jianyinglangaws/trn3-bench",
        "`microbenchmarks/README.md` at `0234581d`",
    ),
    (
        "AWS",
        "The formulas in NKI's API reference; clocks, fast modes and DMA rates",
        "aws-neuron/aws-neuron-sdk",
        "`nki/`, most formulas as of Neuron 2.26",
    ),
)
_NOTES = {"trn1": "A kind of work that is listed here for an engine has none of Trn2's other forms."}


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _formula(line: Line) -> str:
    terms = [_figure(line.start)] * bool(line.start) + [f"{_figure(line.each)} n"] * bool(line.each)
    return " + ".join(terms) + f", at least {_figure(line.least)}" * bool(line.least)


def _hold(price: Price, table: Table) -> str:
    if price.hold == price.result:
        return "the same"
    can_be_cold = bool(price.cold_hold.each and table[Term.WARM_UP])
    return _formula(price.hold) + f"; cold, {_formula(price.cold_hold)}" * can_be_cold


def _basis(source: Source) -> str:
    return f"{source.basis.value}: {source.origin}"


def _work(row: Row) -> str:
    return ", ".join(filter(None, (row.kind.name.lower().replace("_", " "), row.form.value)))


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    return markdown_table(headings, rows) + "\n"


def _instructions(table: Table) -> str:
    """The kinds of work that have one price on one engine share a row."""
    works = defaultdict(list)
    for row, price in sorted(table.rows.items(), key=lambda item: (item[0].engine, _work(item[0]))):
        if price.source != SCALED:
            engine = ENGINE_NAMES.get(row.engine, row.engine.capitalize())
            works[engine, _formula(price.result), _hold(price, table), _basis(price.source)].append(_work(row))
    rows = [[engine, "; ".join(alike), *cells] for (engine, *cells), alike in works.items()]
    return _markdown(["Engine", "Work", "Result", "Hold", "Basis"], rows)


def _terms(table: Table) -> str:
    rows = [
        [term.value, _figure(value), _basis(source)]
        for term, (value, source) in table.terms.items()
        if source not in (SCALED, AS_ON_TRN2)
    ]
    return _markdown(["Other prices", "Figure", "Basis"], rows)


def _clocks(targets: tuple[str, ...]) -> str:
    engines = TARGETS["trn2"].gigahertz
    rows = [[name.capitalize(), *(f"{TARGETS[name].gigahertz[each]:g}" for each in engines)] for name in targets]
    return _markdown(["GHz", *(ENGINE_NAMES[each] for each in engines)], rows)


def _section(target: str, level: str) -> str:
    table = TARGETS[target].prices
    note = [f"{_NOTES[target]}\n"] if target in _NOTES else []
    return "\n".join([f"{level} {target.capitalize()}\n", *note, _instructions(table), _terms(table)])


def _sources() -> str:
    rows = [[name, taken, f"[{repo}](https://github.com/{repo}): {where}"] for name, taken, repo, where in _SOURCES]
    return "## Sources\n\n" + _markdown(["Name", "What we took", "Where"], rows) + _SHORT_DESCRIPTORS


def prices_page() -> str:
    others = [_OTHER_TARGETS, _clocks(("trn2", "trn3", "trn1")), _section("trn3", "###"), _section("trn1", "###")]
    return "\n".join([_INTRODUCTION, _section("trn2", "##"), *others, _sources()])
