// Package pki reads the certificate files that a configuration names.
package pki

import (
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/simdc/deviceflow/internal/strict"
)

// Load reads a file of CAs, and a certificate with its key. It returns nil for what is not named.
// Errors are placed under caKey, "cert" or "key".
func Load(caKey, caFile, certFile, keyFile string) (authorities *x509.CertPool, own []tls.Certificate, err error) {
	if caFile != "" {
		text, err := os.ReadFile(caFile)
		if err != nil {
			return nil, nil, strict.At(caKey, err)
		}
		authorities = x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(text) {
			return nil, nil, strict.Errorf(caKey, "%s has no certificate in PEM form", caFile)
		}
	}
	switch {
	case certFile == "" && keyFile == "":
		return authorities, nil, nil
	case certFile == "":
		return nil, nil, strict.Errorf("cert", "is missing: a key needs its certificate")
	case keyFile == "":
		return nil, nil, strict.Errorf("key", "is missing: a certificate needs its key")
	}
	if _, err := os.Stat(keyFile); err != nil {
		return nil, nil, strict.At("key", err)
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	return authorities, []tls.Certificate{pair}, strict.At("cert", err)
}
