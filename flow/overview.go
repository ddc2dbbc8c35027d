package flow

// An Overview has the settings of a replica that belong to no flow. Only its file or its flags can change them.
type Overview struct {
	// Upstream is empty if only flows have upstreams.
	Upstream URLs `json:"upstream"`
	// Links says in sentences what the network and the profiles do to senders.
	Links []string `json:"links"`
}

// Overview describes the settings that all flows share.
func (p *Proxy) Overview() Overview {
	compiler := p.catalog.compiler()
	o := Overview{Upstream: URLs{}, Links: []string{}}
	if compiler.Upstream.Hosts != "" {
		o.Upstream = compiler.Upstream.URLs()
	}
	if compiler.Fleet != nil {
		o.Links = append(o.Links, compiler.Fleet.Describe()...)
	}
	return o
}
