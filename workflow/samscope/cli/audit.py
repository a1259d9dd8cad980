"""`samscope audit`."""

import shutil
import textwrap
from functools import partial
from typing import TYPE_CHECKING

from samscope.cli.request import Request
from samscope.core.atomic import atomic
from samscope.core.errors import InputError
from samscope.core.locks import exclusive_lock
from samscope.core.paths import AUDIT_OUTPUTS, SEGMENT_RECORD

if TYPE_CHECKING:
    from samscope.cli.audit_run import AuditRun


_wrapped = partial(textwrap.fill, width=100, break_long_words=False, break_on_hyphens=False)


def run_audit(request: Request) -> None:
    out = request.out
    if out.resolve() in (request.images.resolve(), request.masks.resolve()) or out.is_file():
        raise InputError(f"--out: {out} must be a folder of its own.")
    if (out / SEGMENT_RECORD).exists():
        raise InputError(f"--out: {out} holds what `samscope segment` made. Name another folder.")
    run = None if request.answer() else _prepare(request)
    refusal = f"Another audit is still working in {out}. Wait for it, or name another --out."
    with exclusive_lock(request.work / "audit.lock", refusal):
        summary = request.answer() or (run or _prepare(request)).finish()
        for name in AUDIT_OUTPUTS:
            with atomic(out / name) as draft:
                shutil.copyfile(request.results / name, draft)
    if not summary["objects"]:
        raise InputError(f"No object could be audited. {out / 'skipped.csv'} says why.")
    print(*(_wrapped(text) for text in summary["answer"]), sep="\n\n")
    print("\nWhat to do next")
    for step in summary["next"]:
        print(_wrapped(step["text"], initial_indent="- ", subsequent_indent="  "))
        print(textwrap.indent(step["code"], "      "), end="\n" * bool(step["code"]))
    print(f"\nThe report is {out / 'report.html'}")


def _prepare(request: Request) -> "AuditRun":
    from samscope.cli.audit_run import AuditRun  # An audit with nothing to do needn't wait for it.

    return AuditRun(request)
