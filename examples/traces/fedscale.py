"""Turn FedScale's device traces into fleet.csv and online.csv. Unpickling runs code, so give it only files that you trust.

Usage: python3 fedscale.py client_device_capacity client_behave_trace DEVICES SAMPLES_PER_TURN HOURS
"""

import pickle
import sys
from itertools import cycle, islice
from pathlib import Path

capacities, traces = (pickle.loads(Path(path).read_bytes()).values() for path in sys.argv[1:3])
devices, samples, hours = map(int, sys.argv[3:6])

with open("fleet.csv", "w") as fleet, open("online.csv", "w") as online:
    print("name,compute,up,down", file=fleet)
    print("device,from,until", file=online)
    for number, (capacity, trace) in enumerate(islice(zip(capacities, cycle(traces)), devices)):
        # FedScale gives the milliseconds of inference on one sample, and takes training to cost three times that.
        compute, rate = 3 * samples * capacity["computation"], capacity["communication"]
        print(f"fedscale-{number},{compute:.3f}ms,{rate:.3f}kbit/s,{rate:.3f}kbit/s", file=fleet)
        for start in range(0, hours * 3600, int(trace["finish_time"])):  # Each trace repeats with a period of its own.
            for begins, ends in zip(trace["active"], trace["inactive"], strict=False):
                if begins < ends:
                    print(f"fedscale-{number},{start + begins}s,{start + ends}s", file=online)
