"""Write a stored fit's default tables: effects, predicted curves and predictive checks."""

from hibermimo.answers.context import AnswerContext, FittedRows
from hibermimo.answers.store import write_answers
from hibermimo.data.prepare import Dataset
from hibermimo.data.source import SourceTables
from hibermimo.fitting.storage import load_result
from hibermimo.model.storage import load_encoded
from hibermimo.pipeline.context import JobContext


def run_answer(job: JobContext) -> None:
    """Write every table of the registry under the model's answers/."""
    context = load_answer_context(job, job.model_name)
    write_answers(job.staging.get_model_directory(job.model_name), context)


def load_answer_context(job: JobContext, name: str) -> AnswerContext:
    """Load the fit of model `name`, with the rows that it was fitted to."""
    _, design = load_encoded(job.results.get_encoded_directory(name))
    dataset, study = Dataset.from_directory(job.results.dataset), job.study
    rows = FittedRows(
        dataset, design, study.seed, study.compare.labels, SourceTables.from_data_spec(study.data)
    )
    return AnswerContext(load_result(job.results.get_model_directory(name)), rows)
