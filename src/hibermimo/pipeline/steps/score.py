"""Write a stored fit's pointwise WAIC and PSIS-LOO scores."""

from hibermimo.fitting.storage import load_result
from hibermimo.model.storage import load_encoded
from hibermimo.pipeline.context import JobContext
from hibermimo.prediction.scores import compute_pointwise_scores
from hibermimo.spreadsheets import write_csv


def run_score(job: JobContext) -> None:
    """Write the model's scores.csv."""
    name = job.model_name
    _, design = load_encoded(job.results.get_encoded_directory(name))
    result = load_result(job.results.get_model_directory(name))
    scores = compute_pointwise_scores(result.model, result.draws.sample, design, job.study.compare)
    write_csv(job.staging.get_scores_path(name), scores)
