package mlx_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// No model can show a missing barrier, so this reads the machine code.

// disassemble links the data path, and returns the instructions of its functions.
func disassemble(t *testing.T, arch string) map[string][]string {
	program := filepath.Join(t.TempDir(), "linked")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "./testdata/linked")
	build.Env = append(build.Environ(), "GOOS=linux", "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	out, err = exec.CommandContext(t.Context(), "go", "tool", "objdump", "-s", `/(mmio|queue)\.`, program).CombinedOutput()
	require.NoError(t, err, "%s", out)

	functions, name := map[string][]string{}, ""
	for line := range strings.Lines(regexp.MustCompile(`\S+/(mmio|queue)\.|(\.abi0)?\(SB\)`).ReplaceAllString(string(out), "")) {
		if f := strings.Fields(line); len(f) > 1 && f[0] == "TEXT" {
			name = f[1]
		} else if len(f) > 3 {
			functions[name] = append(functions[name], strings.Join(f[3:], " "))
		}
	}
	return functions
}

// effects returns the barriers, and the instructions that write to memory, with
// their registers left out.
func effects(instructions []string) (list []string) {
	barrier := regexp.MustCompile(`^(.FENCE|DMB|DSB|ISB)`)
	store := regexp.MustCompile(`^(\S+) .*, (-?\w*)\(\w+\)$`)
	for _, text := range instructions {
		if m := store.FindStringSubmatch(text); m != nil && !strings.HasSuffix(text, "(PC)") {
			list = append(list, m[1]+" at "+m[2])
		} else if barrier.MatchString(text) || strings.HasPrefix(text, "XCHG") || strings.HasPrefix(text, "LOCK") {
			list = append(list, text)
		}
	}
	return list
}

func TestBarriersAndTheWidthOfDoorbells(t *testing.T) {
	for arch, want := range map[string]map[string][]string{
		"amd64": {
			"Ring64": {"MOVL at 0", "SFENCE", "MOVQ at 0", "SFENCE"},
			"RingBlocks": {
				"MOVL at 0", "SFENCE",
				"MOVQ at 0", "MOVQ at 0x8", "MOVQ at 0x10", "MOVQ at 0x18", "MOVQ at 0x20", "MOVQ at 0x28", "MOVQ at 0x30", "MOVQ at 0x38",
				"SFENCE",
			},
			"FromDevice": {"LFENCE"},
		},
		// DMB $1 is oshld, $2 oshst and $3 osh. DSB $14 is st.
		"arm64": {
			"Ring64": {"DMB $2", "MOVW at ", "DSB $14", "MOVD at ", "DSB $14"},
			"RingBlocks": {
				"DMB $2", "MOVW at ", "DSB $14",
				"MOVD at ", "MOVD at 8", "MOVD at 16", "MOVD at 24", "MOVD at 32", "MOVD at 40", "MOVD at 48", "MOVD at 56",
				"DSB $14",
			},
			"Publish32":  {"DMB $3", "MOVW at "},
			"FromDevice": {"DMB $1"},
		},
	} {
		t.Run(arch, func(t *testing.T) {
			functions := disassemble(t, arch)
			for name, want := range want {
				require.Equal(t, want, effects(functions[name]), "%s:\n%s", name, strings.Join(functions[name], "\n"))
			}
			calls := map[string][]string{
				"(*Send).Post":         {"(*Send).ringDoorbell"},
				"(*Send).ringDoorbell": {"RingBlocks", "Ring64"},
				"(*Completion).Arm":    {"Ring64"},
				"(*Completion).Poll":   {"(*Completion).ready"},
				"(*Completion).ready":  {"FromDevice"},
			}
			if arch == "arm64" { // on amd64 a record in memory needs only a plain store
				for _, caller := range []string{"(*Recv).Post", "(*Shared).Post", "(*Completion).Poll"} {
					calls[caller] = append(calls[caller], "Publish32")
				}
			}
			for caller, callees := range calls {
				for _, callee := range callees {
					require.Contains(t, functions[caller], "CALL "+callee, caller)
				}
			}
		})
	}
}
