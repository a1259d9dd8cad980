"""Compiling a run's tables and figures in a two-column paper."""

import re
import shutil
import subprocess

import pytest

_PREAMBLE = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\extrafloats{100}
\begin{document}
"""


def compile_paper(results, files, name="paper"):
    """Typeset these files of a results folder, and return the text of the pages.

    Nothing may stick out of its column or page, and no label may be missing or given twice.
    """
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext isn't on the PATH")
    body = "".join(f"\\input{{{path.relative_to(results)}}}\n\\clearpage\n" for path in files)
    (results / f"{name}.tex").write_text(f"{_PREAMBLE}{body}\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", name]
    done = subprocess.run(command, cwd=results, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.findall(r"(?:Overfull|Float too large|Missing character).*", done.stdout)
    labels = re.findall(r"\\newlabel\{(.*?)\}", (results / f"{name}.aux").read_text())
    assert len(set(labels)) == len(files)
    command = ["pdftotext", "-layout", f"{name}.pdf", "-"]
    return subprocess.run(command, cwd=results, capture_output=True, text=True, check=True).stdout


def assert_fits_a_paper(results):
    """Compile every float of a run. Each numbered table must be one, and none may be scaled."""
    tables = sorted(results.glob("tables/*_table*.tex"))
    assert len(tables) == 15
    for path in tables:
        source = path.read_text(encoding="utf-8")
        assert len(re.findall(r"\\begin\{table", source)) == 1, path.name
        assert rf"\label{{tab:{path.stem}}}" in source and "resizebox" not in source
        assert set(re.findall(r"\\fontsize\{(\d+)", source)) == {"8"}
    text = compile_paper(results, [*tables, *sorted(results.glob("figures/*.tex"))])
    others = set(results.glob("tables/**/*.tex")) - set(tables)
    compile_paper(results, sorted(x for x in others if "tabular" not in x.name), "others")
    return text
