package podmanrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// A StandIn takes the place of a public image. It has BusyBox, as Alpine does, and programs of this machine.
type StandIn struct {
	// Programs are copied from the PATH to /usr/local/bin, with the libraries that they need.
	Programs []string
	// Setup is a shell script that runs in the image's root folder.
	Setup string
	// Changes are lines of a Dockerfile, such as "USER 999".
	Changes []string
}

const baseSetup = `
mkdir -p bin etc home usr/local/bin
mkdir -m 1777 tmp
cp "$(command -v busybox)" bin/
for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
`

var libraryPath = regexp.MustCompile(`/\S+`)

// Import gives the engine a stand-in under the name of a public image.
func (e *Engine) Import(name string, image StandIn) {
	e.t.Helper()
	root := e.t.TempDir()
	expect.Must(0, os.Chmod(root, 0o755)) // Some containers do not run as root.
	setup := exec.Command("sh", "-ec", baseSetup+image.Setup)
	setup.Dir = root
	Output(e.t, setup)
	for _, name := range image.Programs {
		path := program.Need(e.t, name)
		e.Run("cp", path, filepath.Join(root, "usr/local/bin"))
		libraries, _ := exec.Command("ldd", path).Output() // It fails for a static program, which needs none.
		for _, library := range libraryPath.FindAllString(string(libraries), -1) {
			e.Run("cp", "--parents", library, root)
		}
	}
	archive := filepath.Join(e.t.TempDir(), "image.tar")
	e.Run("tar", "-cf", archive, "-C", root, ".")
	args := []string{"import", "--change=ENV PATH=/usr/local/go/bin:/usr/local/bin:/bin"}
	for _, change := range image.Changes {
		args = append(args, "--change="+change)
	}
	e.Run("podman", append(args, archive, "docker.io/"+name)...)
}
