"""A run's metrics in words, for the terminal, the report and a preset's tables."""

from cxrprep.manifests.wording import counted, one_of
from cxrprep.train.catalogue import model_title
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.summary_tables import detail_tables, headline, main_tables
from cxrprep.train.runs.shipped import shipped_remarks


def sections(metrics: Json) -> dict[str, Json]:
    """Return each summary under a heading that says what was scored."""
    config, held_out = metrics["config"], metrics["held_out"]
    repeats = len(held_out["repeats"])
    count = len(held_out["folds"]) // repeats
    folds = f"{count} folds" if count > 1 else f"fold {held_out['folds'][0]['fold']}"
    folds = f"{repeats} repeats of {folds}" if repeats > 1 else folds
    headings = {
        f"{model_title(config['model'], config['settings'])} on {' + '.join(config['datasets'])}, {folds}": held_out
    }
    headings |= {
        f"External test on {name}, mean of each fold's scores": each
        for name, each in metrics["external"].items()
    }
    return {
        f"{heading}: {counted(each['images'], 'image')} in {counted(each['patients'], 'group')}": each
        for heading, each in headings.items()
    }


def remarks(metrics: Json) -> list[str]:
    """Return what must be said beside the scores: of the model, of the data and of undefined measures."""
    said = [f"{name.capitalize()}: {value}" for name, value in metrics["model"].items()] + metrics["notes"]
    said = shipped_remarks(metrics) + said
    if never := metrics["held_out"].get("never_predicted"):
        said.append(f"The model never predicts {one_of(never)}, whose precision and MCC are given as 0.")
    return said


def as_text(metrics: Json, *, details: bool = False) -> str:
    """Return the results for a terminal."""
    blocks = []
    for heading, summary in sections(metrics).items():
        tables = main_tables(summary) + (detail_tables(summary) if details else [])
        blocks += [
            heading,
            *(table.text() for table in tables),
            f"{headline(summary)}\n{summary['verdict'] or ''}".strip(),
        ]
    return "\n\n".join([*blocks, "\n".join(remarks(metrics))]).strip()
