package strategy_test

import (
	"fmt"
	"log"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

func Example() {
	ramp, err := strategy.Compile(strategy.Spec{
		Curves: []strategy.Curve{{
			F:       "t",
			Domain:  []strategy.Bound{"0", "1"},
			Over:    strategy.Duration(time.Minute),
			Discard: "10%",
		}},
	}, 0)
	if err != nil {
		log.Fatal(err)
	}

	noon := time.Date(2027, 3, 14, 12, 0, 0, 0, time.UTC)
	schedule := ramp.Schedule(0, 1000, noon)
	fmt.Println("first due at", schedule.Due(0).Format("15:04:05.000"))
	fmt.Println("due by half time:", schedule.DueBy(noon.Add(30*time.Second)))

	dice, lost := strategy.NewDice(1, "updates"), 0
	for i := range schedule.Len() {
		if schedule.Dropped(i, dice, nil) {
			lost++
		}
	}
	fmt.Println("lost:", lost)
	// Output:
	// first due at 12:00:01.341
	// due by half time: 250
	// lost: 100
}
