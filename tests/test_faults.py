"""Faults that users report against other packages."""

import functools
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from estimators import ESTIMATORS, answers, fitted, people, unfitted
from sklearn.base import clone

import borrowfit as bf

STUDY, SURVEY, NEW = people(90, 0), people(1500, 1), people(12, 2)
each_estimator = pytest.mark.parametrize("name", ESTIMATORS)
continuous = [name for name in ESTIMATORS if "binary" not in name]
kernels = [name for name in continuous if isinstance(ESTIMATORS[name][0], bf.KernelRegressor)]


@functools.cache
def model_of(name):
    return fitted(name, STUDY, SURVEY)


def assert_usual(found, name, tolerance=1e-12):
    np.testing.assert_allclose(found, answers(model_of(name), NEW), rtol=0, atol=tolerance, equal_nan=False)


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


LAYOUTS = {
    "read-only": read_only,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "Fortran": np.asfortranarray,
    "unaligned": lambda array: np.frombuffer(b"0" + array.tobytes(), offset=1).reshape(array.shape),
    "list": np.ndarray.tolist,
} | {name: functools.partial(np.array, dtype=name) for name in ("int64", "uint8", "float32", "float16", ">f8", "O")}


@functools.cache
def fit_arrays(model, convert):
    x, y = (convert(np.ascontiguousarray(part)) for part in (STUDY[["age", "waist"]], np.round(20 * STUDY.y + 100)))
    source = bf.External("y ~ x0", {"Intercept": 55, "x0": 0.9}, n=100)
    return answers(clone(model).set_params(external=source).fit(x, y), x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "model",
    [
        bf.CKRegressor(),
        bf.CKRegressor(method="two-step"),
        bf.CKRegressor("y ~ x0 + I(x0 * x1)", bandwidth=0.5),
        bf.CMLRegressor(),
    ],
    ids=["adaptive", "two-step", "product", "cml"],
)
def test_any_array_gives_the_same_fit(model, layout):
    np.testing.assert_allclose(fit_arrays(model, LAYOUTS[layout]), fit_arrays(model, np.array), rtol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_gives_the_same_sums(layout):
    x, weights = (np.ascontiguousarray(part) for part in (STUDY[["age", "waist"]], STUDY.age))
    exact = np.exp(-np.square((x[:, None] - x) / 5).sum(axis=2) / 2) @ weights
    np.testing.assert_allclose(bf.kernel_sum(*map(LAYOUTS[layout], (x, weights, x)), bandwidth=5), exact, rtol=1e-6)


CONVERSIONS = {
    "nullable": pd.DataFrame.convert_dtypes,
    "narrow": lambda rows: rows.astype({"age": "UInt8", "waist": "Float32", "event": "boolean", "site": "category"}),
    "objects": lambda rows: rows.astype(object),
    "shuffled index": lambda rows: rows.set_axis(np.random.default_rng(0).permutation(len(rows))),
    "repeated index": lambda rows: rows.set_axis(np.arange(len(rows)) % 3),
    "two-level index": lambda rows: rows.set_index(["site", "age"], drop=False),
    "unused level": lambda rows: rows.assign(site=pd.Categorical(rows.site, ["east", "west", "north", "south"])),
    "relabelled": lambda rows: rows.assign(site=rows.site.map({"north": "z", "south": "é è", "west": "1"})),
    "numbered": lambda rows: rows.assign(site=pd.Categorical(rows.site.map({"north": 7, "south": -1, "west": 0}))),
}


@pytest.mark.parametrize("name", ["kernel", "adaptive, binary", "two-step", "cml", "cml, binary"])
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_any_frame_gives_the_same_fit(name, conversion):
    study, survey, new = map(CONVERSIONS[conversion], (STUDY, SURVEY, NEW))
    before = study.copy()
    found = answers(fitted(name, study, survey), new)
    assert_usual(found, name, 1e-6)
    assert found.index.equals(new.index)
    pd.testing.assert_frame_equal(study, before)


@each_estimator
def test_nullable_gaps_are_dropped(name):
    gaps = STUDY[:2].convert_dtypes()
    gaps.loc[0, "age"] = gaps.loc[1, "site"] = pd.NA
    model = unfitted(name, SURVEY).set_params(missing="drop")
    rows, new = (pd.concat([gaps, part.convert_dtypes()]) for part in (STUDY, NEW))
    found = answers(model.fit(rows), new)
    assert found[:2].isna().all(axis=None)
    plain = rows.astype({"age": float, "waist": float, "y": float, "event": int, "site": object})
    np.testing.assert_allclose(
        found[2:], answers(model.fit(plain.where(plain.notna(), np.nan)), NEW), rtol=0, atol=1e-12, equal_nan=False
    )
    if ESTIMATORS[name][1]:
        model.set_params(on_conflict="release")  # "shrink" compares the source with the incomplete rows too.
    expected = answers(model.fit(STUDY), NEW)
    np.testing.assert_allclose(answers(model.fit(rows), new)[2:], expected, rtol=0, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("name", continuous)
def test_a_response_in_another_order_is_refused(name):
    model, shuffled = unfitted(name, SURVEY), STUDY.y.sample(frac=1, random_state=0)
    for y in (shuffled, shuffled.to_frame()):
        for method in (model.fit, model_of(name).score):
            with pytest.raises(ValueError, match=r"another order.*y\.loc\[X\.index\]"):
                method(STUDY, y)
    assert_usual(answers(model.fit(STUDY, shuffled.loc[STUDY.index]), NEW), name)
    assert_usual(answers(model.fit(STUDY, STUDY.y.set_axis(STUDY.index + 5)), NEW), name)


@each_estimator
def test_names_with_spaces_and_accents(name):
    names = {"age": "âge (années)", "waist": "tour de taille", "site": "région", "y": "Δ y", "event": "décès ?"}
    model, formula = ESTIMATORS[name]

    def quoted(text):
        return " ".join(f"`{names[word]}`" if word in names else word for word in text.split())

    study, survey, new = (rows.rename(columns=names) for rows in (STUDY, SURVEY, NEW))
    model = clone(model).set_params(formula=quoted(model.formula))
    if formula:
        family = "binomial" if "binary" in name else "gaussian"
        model.set_params(external=bf.External.from_data(quoted(formula), survey, family=family))
    assert_usual(answers(model.fit(study), new), name)
    response = study[names["event" if "binary" in name else "y"]]
    assert_usual(answers(model.set_params(formula=None).fit(study.iloc[:, :3], response), new), name)


@each_estimator
@pytest.mark.parametrize("value", [0.0, 3_500_000.1, "same"])
def test_a_constant_column_changes_nothing_or_is_named(name, value):
    model, study = unfitted(name, SURVEY), STUDY.assign(batch=value)
    model.set_params(formula=model.formula + " + batch")
    if isinstance(model, bf.CMLRegressor):
        with pytest.raises(ValueError, match=r"'batch' is.*Remove"):
            model.fit(study)
    else:
        assert_usual(answers(model.fit(study), NEW.assign(batch=value)), name, 1e-6)
        if value != "same":
            elsewhere, plain = NEW.assign(batch=value + 9), model_of(name)
            np.testing.assert_allclose(model.predict(elsewhere), plain.predict(NEW), atol=1e-6)
            np.testing.assert_allclose(model.gradient(elsewhere), np.c_[plain.gradient(NEW), [0] * 12], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in continuous if ESTIMATORS[name][1] is None])
@pytest.mark.parametrize("value", [0.1, -3.5e6])
def test_a_constant_response_is_predicted(name, value):
    found = answers(fitted(name, STUDY.assign(y=value), None), NEW)
    np.testing.assert_allclose(found - [value, 0, value, value, value], 0, atol=1e-12 * abs(value))


@pytest.mark.parametrize("name", [name for name in continuous if ESTIMATORS[name][1]])
def test_a_constant_response_borrows_nothing(name):
    if name in kernels:
        with pytest.warns(bf.ConflictWarning):
            np.testing.assert_allclose(fitted(name, STUDY.assign(y=0.1), SURVEY).predict(NEW), 0.1, rtol=1e-12)
    else:
        with pytest.raises(ValueError, match="nothing to borrow"):
            fitted(name, STUDY.assign(y=0.1), SURVEY)


@each_estimator
def test_one_row(name):
    rows = pd.concat([answers(model_of(name), NEW[i : i + 1]) for i in range(len(NEW))])
    assert_usual(rows, name, 1e-6)
    with pytest.raises(ValueError, match=r"n_samples=1|in every row|The data offer"):
        fitted(name, STUDY[:1], SURVEY)


def test_one_row_with_a_given_bandwidth_predicts_its_response():
    model = bf.KernelRegressor("y ~ age + waist", bandwidth=1).fit(STUDY[:1])
    np.testing.assert_allclose(model.predict(NEW), STUDY.y[0], rtol=1e-14)
    with pytest.raises(ValueError, match="no interval"):
        model.predict_ci(NEW)


@each_estimator
def test_levels_are_matched_by_label_and_an_unseen_one_is_named(name):
    declared = ["west", "east", "south", "north"]
    assert_usual(answers(model_of(name), NEW.assign(site=pd.Categorical(NEW.site, declared))), name)
    unused = fitted(name, STUDY.assign(site=pd.Categorical(STUDY.site, declared)), SURVEY)
    for method in (model_of(name).predict, unused.predict, unused.predict_ci):
        with pytest.raises(ValueError, match=r"'site' has the unseen level\(s\) 'east'"):
            method(NEW.assign(site="east"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["adaptive", "cml, binary"])
def test_fit_fork_fit(name):
    model, study = unfitted(name, people(40_000, 4)).set_params(n_threads=2), people(40_000, 3)
    if name == "adaptive":
        model.set_params(bandwidth=0.3)
    expected = answers(model.fit(study), NEW)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        refitted = pool.apply_async(model.fit, [study]).get(timeout=30)
    np.testing.assert_allclose(answers(refitted, NEW), expected, rtol=0, atol=1e-12)


@pytest.fixture
def threads():
    """Two threads that switch at every chance."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(2) as pool:
        yield pool
    sys.setswitchinterval(interval)


@each_estimator
def test_fits_in_two_threads(name, threads):
    model = unfitted(name, SURVEY)
    for found in threads.map(lambda _: answers(clone(model).fit(STUDY), NEW), range(2)):
        assert_usual(found, name)


@pytest.mark.parametrize("options", [{"degree": 1}, {"method": "two-step", "first_bandwidth": 0.2}, None])
def test_two_threads_share_a_fitted_model(options, threads):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25_000, 2))
    y = np.sin(x[:, 0]) + rng.normal(size=len(x))
    source = bf.External.from_data("y ~ x0", {"x0": x[:, 0], "y": y})
    model = (bf.CKRegressor(bandwidth=0.3, **options) if options else bf.CMLRegressor()).set_params(external=source)
    batches = [rng.normal(size=(size, 2)) * 1.5 for size in (3000, 3000, 1, 60, 500, 2000)]
    found = list(threads.map(functools.partial(answers, clone(model).fit(x, y)), batches))
    model.fit(x, y)
    for batch, result in zip(batches, found, strict=True):
        np.testing.assert_allclose(result, answers(model, batch), rtol=0, atol=1e-7 * np.ptp(y))


CHILD = """
import signal, time, warnings
import numpy as np
import borrowfit as bf

# Ctrl-C's handler, on a timer of this process's own work, so that a busy machine changes nothing.
signal.signal(signal.SIGPROF, signal.default_int_handler)
warnings.simplefilter("ignore", bf.SlowWarning)
x = np.random.default_rng(0).normal(size=(300_000, 5))
y = (x[:, 0] > np.roll(x[:, 1], 1)) * 1.0
source = bf.External.from_data("y ~ x0", {"x0": x[:9999, 0], "y": y[:9999]}, family="binomial")
model = bf.KernelRegressor(bandwidth=1).fit(x, y)
calls = {
    "sum": lambda: bf.kernel_sum(x, bandwidth=1),
    "predict": lambda: model.predict(x),
    "interval": lambda: model.predict_ci(x),
    "adaptive": lambda: bf.CKRegressor(external=source).fit(x, y),
    "two-step": lambda: bf.CKRegressor(external=source, method="two-step").fit(x, y),
    "cml": lambda: bf.CMLRegressor(family="binomial", external=source).fit(x, y),
}
before = model.predict(x[:3])
for name, call in calls.items():
    try:
        due = time.process_time() + 0.4
        signal.setitimer(signal.ITIMER_PROF, 0.4)
        while True:
            call()
    except KeyboardInterrupt:
        assert time.process_time() - due < 1, name
assert np.allclose(model.predict(x[:3]), before, rtol=0, atol=1e-7)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such timer")
def test_ctrl_c_lands_within_a_second_and_harms_nothing():
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run([sys.executable, "-c", CHILD], env=one_thread, capture_output=True, text=True, timeout=200)
    assert child.returncode == 0, child.stderr


def test_subnormal_numbers_survive():
    # Linking with -ffast-math would flush them to zero in the whole process.
    bf.kernel_sum(np.random.default_rng(0).normal(size=(3000, 4)), bandwidth=0.1, n_threads=2)
    quarter = np.full(8, sys.float_info.min) / 4
    assert (quarter.view(np.int64) == 2**50).all()
    assert (quarter * 4 == sys.float_info.min).all()


@pytest.mark.parametrize("tol", [0, 1e-7])
def test_more_than_2_to_the_31_pairs(tol):
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(size=(2, 66_000 if tol else 46_500))
    rows = np.r_[:20, -20:0]
    exact = np.exp(-np.square(x[rows, None] - x) / 2) @ weights
    np.testing.assert_allclose(bf.kernel_sum(x, weights, bandwidth=1, tol=tol)[rows], exact, rtol=3 * tol or 1e-12)


@pytest.mark.parametrize("name", ["adaptive", "two-step", "cml, binary"])
def test_the_thread_count_changes_nothing(name):
    study = people(700, 3)
    one, three = (answers(unfitted(name, SURVEY).set_params(n_threads=n).fit(study), SURVEY) for n in (1, 3))
    np.testing.assert_allclose(one, three, rtol=0, atol=1e-12)
