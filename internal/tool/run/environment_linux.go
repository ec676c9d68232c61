package run

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const deviceVariable = "VERBENA_DEVICE"

// preferences have UCX and Open MPI use the device between the processes of one host.
// They would use shared memory of their own, and a test would pass without any RDMA.
var preferences = []Variable{
	{"UCX_TLS", "^sm,tcp"},
	{"OMPI_MCA_pml", ""}, // any; Debian's configuration leaves out UCX
	// Without these, Open MPI takes UCX only for Mellanox's adapters.
	{"OMPI_MCA_pml_ucx_tls", "any"},
	{"OMPI_MCA_pml_ucx_devices", "any"},
}

// Variables returns the settings that give a program the libraries in dir and
// the device. They keep what this process has in the loader's lists and in place of
// the preferences, and do not grow when "verbena run" is nested.
//
// Both lists are needed. LD_PRELOAD wins over a program's DT_RPATH, and
// LD_LIBRARY_PATH serves dlopen("libibverbs.so").
func Variables(dir, device string) []Variable {
	// The user's libraries stay first, since they may wrap calls that ours serves.
	preloads := slices.DeleteFunc(preloaded(), isLibibverbs)
	preloads = append(preloads, filepath.Join(dir, preloadFile))

	search := []string{dir}
	for _, entry := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		if entry != dir {
			search = append(search, entry)
		}
	}
	variables := []Variable{
		{"LD_PRELOAD", strings.Join(preloads, ":")},
		{"LD_LIBRARY_PATH", strings.Join(search, ":")},
		{deviceVariable, device},
	}
	for _, v := range preferences {
		if users, isSet := os.LookupEnv(v.Name); isSet {
			v.Value = users
		}
		variables = append(variables, v)
	}
	return variables
}

// preloaded returns the entries of $LD_PRELOAD, split as the loader splits them.
func preloaded() []string {
	return strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ' ' || r == ':' })
}

func isLibibverbs(path string) bool { return strings.HasPrefix(filepath.Base(path), linkFile) }

// checkNameable returns an error if the loader's lists cannot hold dir. They have
// separators and substitutions such as $LIB, and no way to quote.
func checkNameable(dir string) error {
	i := strings.IndexAny(dir, " :;$\n")
	if i >= 0 {
		return fmt.Errorf("%q contains %q, which LD_PRELOAD and LD_LIBRARY_PATH cannot express", dir, dir[i])
	}
	return nil
}

// environWith returns this process's environment with the variables set.
func environWith(variables []Variable) []string {
	env := os.Environ()
	for _, v := range variables {
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, v.Name+"=") })
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}
