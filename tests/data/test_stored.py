import numpy as np
from simulation import build_test_model, simulate_mixture_table

from hibermimo.model.storage import load_encoded, save_encoded
from hibermimo.readers.formats import read_frame


def test_stored_model_keeps_its_transform_state(tmp_path):
    frame = simulate_mixture_table(200, 20)
    model, design = build_test_model(frame, predictors="scale(x) + poly(w, 2) + bs(x, df=4)")
    save_encoded(tmp_path, model, design)
    encoder = load_encoded(tmp_path)[0].encoder
    subset = encoder.encode_table(
        encoder.convert_sheet(read_frame(frame[:10], encoder.read_request))
    )
    np.testing.assert_allclose(subset.x, design.x[:10], equal_nan=False)
