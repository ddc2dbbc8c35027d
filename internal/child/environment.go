package child

import (
	"slices"
	"strings"
)

// secretVariables are the environment variables from which DeviceFlow takes credentials. No program inherits them.
var secretVariables = []string{
	"DEVICEFLOW_TOKEN",          // the control API
	"DEVICEFLOW_REDIS_PASSWORD", // the shelf
	"DEVICEFLOW_CREDENTIAL",     // a Ray worker's call to its task
	"RAY_AUTH_TOKEN",
	"AWS_ACCESS_KEY_ID",
	"AWS_SECRET_ACCESS_KEY",
	"AWS_SESSION_TOKEN",
}

// withoutSecrets removes the secret variables from a list of NAME=value pairs, in place.
// It ignores the case of names, as Windows does.
func withoutSecrets(environment []string) []string {
	return slices.DeleteFunc(environment, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(secretVariables, strings.ToUpper(name))
	})
}
