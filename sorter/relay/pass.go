package relay

import "net/http"

// passThrough forwards a request that no flow has taken.
func (r *Request) passThrough() {
	routes := r.relay.routes.Load()
	to := r.relay.passTo.Load()
	if string(r.Method()) == http.MethodOptions {
		// A browser's preflight must reach the upstream that will get the request itself, which may be a flow's own.
		if route := routes.findPreflight(r.Lines.Get("Access-Control-Request-Method"), r.candidate.Path); route != nil {
			to = route.Upstream
		}
	}
	if to == nil {
		if routes.takesOnlyOtherProtocol(r.isGRPC()) {
			r.warnOfProtocol("no flow takes that; a flow takes gRPC calls if its upstream's URL begins with grpc://, and otherwise HTTP")
		}
		r.Refuse(noFlow)
		return
	}
	if r.isGRPC() && routes.takesOnlyOtherProtocol(true) {
		r.warnOfUnshapedCall()
	}
	if err := r.Body.LoadIfSmall(); err != nil {
		r.Refuse(r.intakeFailure(err))
		return
	}

	r.passedBytes = r.relay.PassedPaths.Add(r.Method(), r.candidate.Path, len(r.Upgrade) > 0)
	r.passedBytes.Add(r.Body.Loaded())
	r.forward(to, &r.relay.passing)
}
