//go:build unix

package child_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/child"
)

func TestAProgramInheritsAllButTheSecrets(t *testing.T) {
	for _, name := range []string{
		"DEVICEFLOW_TOKEN", "DEVICEFLOW_REDIS_PASSWORD", "DEVICEFLOW_CREDENTIAL", "RAY_AUTH_TOKEN",
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
	} {
		t.Setenv(name, "a-secret")
	}
	t.Setenv("AWS_REGION", "inherited")
	output, err := child.Run(t.Context(), child.Command{Args: []string{"env"}, Env: []string{"RAY_AUTH_TOKEN=given"}})
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(output)) {
		if strings.Contains(line, "a-secret") {
			t.Errorf("the program inherited %s", line)
		}
	}
	for _, want := range []string{"AWS_REGION=inherited", "RAY_AUTH_TOKEN=given"} {
		if !strings.Contains(string(output), want) {
			t.Errorf("the program lacks %s", want)
		}
	}
}
