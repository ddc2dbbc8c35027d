package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/operator"
)

// fetchFirstModel gets the model from the user's own service. The service may have none, unless a built-in operator
// is to train it, or it is tensors.
func (r *Runner) fetchFirstModel(ctx context.Context) (err error) {
	r.model, err = r.fetchModel(ctx, nil)
	trains := r.task.TrainsBuiltIn() || r.task.Model.Dense()
	if errors.Is(err, aggregator.ErrNoModel) && !trains {
		return nil
	}
	return err
}

// fetchModel gets the model from the user's own service. The model that is already known, if any, spares a download.
func (r *Runner) fetchModel(ctx context.Context, known *operator.Model) (*operator.Model, error) {
	t := r.task
	timeout := t.Cloud.TimeoutOrDefault()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v (cloud.timeout)", timeout))
	defer cancel()
	if t.Model.Dense() {
		return aggregator.FetchModel(ctx, r.transport, t.Cloud.URL, known, r.files)
	}
	model, err := aggregator.FetchModel(ctx, r.transport, t.Cloud.URL, known, nil)
	if err == nil && len(model.Weights) != t.ModelSize {
		err = t.Locate(strict.Errorf("model_size", "is %d, and the service's model has %d weights", t.ModelSize, len(model.Weights)))
	}
	return model, err
}

// serviceRoundEnd is [Runner.roundEnd] for the user's own service, which is polled for its model.
func (r *Runner) serviceRoundEnd(before totals) condition {
	base := r.model
	var changed time.Time // The new model was first seen then.
	var sent uint64       // This many messages had been sent to the service by the poll after that.
	return func(ctx context.Context, now *totals) (bool, error) {
		if !changed.IsZero() {
			// The model can be out before the answers to the updates that made it, which belong to this round.
			if sent == 0 {
				sent = now.flow.Delivered + now.flow.InFlight
			}
			answered := now.flow.InFlight == 0 || now.flow.Delivered >= sent
			return answered || time.Since(changed) > time.Second, nil
		}
		model, err := r.fetchModel(ctx, base)
		if err != nil {
			return false, err
		}
		r.model = model
		if model.Version != base.Version {
			changed = time.Now()
			return false, nil
		}
		nothingWillCome := now.settled() && now.flow.Delivered == before.flow.Delivered
		return nothingWillCome, fmt.Errorf("the model at %s is still at version %d", r.task.Cloud.URL, base.Version)
	}
}
