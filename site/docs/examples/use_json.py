import json
from pathlib import Path

import ml_dtypes
import numpy as np

file = json.loads(Path("float32_to_float8_e4m3fn.json").read_text())
column = 1 + file["roundings"].index("nearest_even")
for group in file["groups"]:
    if "nonsaturating" in group["overflow"]:  # the policy of ml_dtypes
        for case in group["cases"]:
            result = np.uint32(int(case[0], 16)).view(np.float32).astype(ml_dtypes.float8_e4m3fn)
            code = result.tobytes().hex()
            matches = {code, "any", "nan"} if np.isnan(result) else {code, "any"}
            assert matches & set(case[column].split("|")), (case, code)
