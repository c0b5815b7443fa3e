"""Writes a small made-up database in the form of PTB-XL."""

import numpy as np

from ecgs import heart, write_wfdb

LEADS = ("I", "II", "III", "AVR", "AVL", "AVF", "V1", "V2", "V3", "V4", "V5", "V6")
STATEMENTS = """,description,diagnostic,form,rhythm,diagnostic_class,diagnostic_subclass
NORM,normal ECG,1.0,,,NORM,NORM
IMI,inferior myocardial infarction,1.0,,,MI,IMI
ILMI,inferolateral myocardial infarction,1.0,,,MI,IMI
LVH,left ventricular hypertrophy,1.0,,,HYP,LVH
LAO/LAE,left atrial overload/enlargement,1.0,,,HYP,LAO/LAE
NDT,"non-diagnostic T abnormalities, any",1.0,1.0,,STTC,STTC
PRC(S),premature complex(es),,1.0,,,
SR,sinus rhythm,,,1.0,,
AFIB,atrial fibrillation,,,1.0,,
"""


def twelve_leads(seed, codes=(), rate=100, seconds=10):
    """Return an ECG in which IMI inverts lead II, and LVH makes V5 larger."""
    signal = heart(seed, rate, seconds)
    gains = dict(zip(LEADS, np.random.default_rng(seed).uniform(0.9, 1.1, len(LEADS)), strict=True))
    first, second = gains["I"], gains["II"] * (-3 if "IMI" in codes else 3)
    gains |= {"II": second, "III": second - first, "AVR": -(first + second) / 2}
    gains |= {"AVL": first - second / 2, "AVF": second - first / 2}
    gains["V5"] *= 2.5 if "LVH" in codes else 1
    return {name: gain * signal for name, gain in gains.items()}


def write_ptbxl(folder, statements, folds=None, rates=(100,), seconds=10):
    """Write a record for each list of statements. They are numbered from 1, and take the ten folds in turn."""
    lines = ["ecg_id,patient_id,age,sex,height,scp_codes,strat_fold,filename_lr,filename_hr"]
    for number, codes in enumerate(statements, 1):
        names = {100: f"records100/00000/{number:05d}_lr", 500: f"records500/00000/{number:05d}_hr"}
        for rate in rates:
            write_wfdb(folder / names[rate], twelve_leads(number, codes, rate, seconds), rate)
        fold = folds[number - 1] if folds else (number - 1) % 10 + 1
        likelihoods = dict.fromkeys(codes, 100.0 * (number % 2))
        lines.append(
            f'{number},{number + 500}.0,{number}.0,{number % 2},6.0,"{likelihoods}",{fold},{names[100]},{names[500]}'
        )
    (folder / "ptbxl_database.csv").write_text("\n".join(lines) + "\n")
    (folder / "scp_statements.csv").write_text(STATEMENTS)
    return folder
