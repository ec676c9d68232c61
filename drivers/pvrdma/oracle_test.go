//go:build ctools && linux

package pvrdma_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/pvrdma/internal/model"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// A script is a row of numbers: the depth of the CQ, the depth and SGEs of the
// SRQ, and then steps, each with its arguments. See testdata/replay.c.
const (
	stepEnd = iota
	stepNewQP
	stepNewAH
	stepSend
	stepRecv
	stepSharedRecv
	stepArm
	stepPoll
	stepReset
)

// TestWQEsEqualThoseOfTheCProvider runs random scripts through libvmw_pvrdma and
// through our driver. The device must see the same, and both must report the same.
func TestWQEsEqualThoseOfTheCProvider(t *testing.T) {
	if fakekernel.Inside() {
		replay(t, os.Stdin)
		return
	}
	replayC := filepath.Join(t.TempDir(), "replay")
	out, err := exec.CommandContext(t.Context(), "gcc", "-O1", "-o", replayC, "testdata/replay.c", "-libverbs").CombinedOutput()
	require.NoError(t, err, "%s", out)

	results := regexp.MustCompile(`(?m)^= .*`)
	counts := map[string]int{}
	for seed := range uint64(8) {
		version := 17 + int(seed%4)
		script, completions := newScript(seed, version)
		run := func(command func(*fakekernel.Kernel) *exec.Cmd) (seen, reported []string) {
			tape := &model.Tape{Completions: completions}
			k := model.Start(t, model.Options{Version: version, Tape: tape})
			cmd := command(k)
			cmd.Stdin = strings.NewReader(script)
			reported = results.FindAllString(k.Run(cmd), -1)
			k.Do(func() { seen = tape.Log })
			return seen, reported
		}
		wantSeen, wantReported := run(func(*fakekernel.Kernel) *exec.Cmd { return exec.CommandContext(t.Context(), replayC) })
		seen, reported := run(func(k *fakekernel.Kernel) *exec.Cmd { return k.Self() })
		require.Equal(t, wantSeen, seen, "seed %d, version %d", seed, version)
		require.Equal(t, wantReported, reported, "seed %d, version %d", seed, version)
		for _, kind := range []string{"WQE ", "store ", "= WC ", "full 1"} {
			counts[kind] += strings.Count(fmt.Sprint(seen, reported), kind)
		}
	}
	t.Log("compared:", counts)
	for kind, n := range counts {
		require.Greater(t, n, 100, "the scripts hardly have %q", kind)
	}
}

type scriptWriter struct {
	*rand.Rand
	strings.Builder
}

func (w *scriptWriter) put(numbers ...any) { fmt.Fprintln(w, numbers...) }

func (w *scriptWriter) putSGEs(n int) {
	w.put(n)
	for range n {
		w.put(w.Uint64(), w.Uint32(), w.Uint32())
	}
}

const scriptAHs = 3

func (w *scriptWriter) putSend(kind driver.QPType, maxSGE int) {
	// These are the opcodes that the C provider gets right.
	ops := []driver.Opcode{driver.OpSend, driver.OpSendImm}
	if kind == driver.RC {
		ops = append(ops, driver.OpWrite, driver.OpWriteImm, driver.OpRead, driver.OpCompareSwap, driver.OpFetchAdd)
	}
	op, sges := ops[w.IntN(len(ops))], w.IntN(maxSGE+1)
	if op.Traits().Has(driver.TraitAtomic) {
		sges = 1
	}
	// The C provider leaves a Q_Key with its top bit set to the device, and the kernel's driver does not.
	w.put(w.Uint64(), int(op), w.IntN(8), w.Uint32(), w.Uint64(), w.Uint32(), w.Uint64(), w.Uint64(), w.IntN(scriptAHs), w.IntN(1<<24), w.Int32())
	w.putSGEs(sges)
}

func (w *scriptWriter) putRecvs(maxSGE int) {
	n := 1 + w.IntN(6)
	w.put(n)
	for range n {
		w.put(w.Uint64())
		w.putSGEs(w.IntN(maxSGE + 1))
	}
}

func newScript(seed uint64, version int) (script string, completions [][]model.Completion) {
	w := &scriptWriter{Rand: rand.New(rand.NewPCG(seed, 1))}
	cqDepth, srqDepth, srqSGE := 1+w.IntN(12), 1+w.IntN(200), 1+w.IntN(8)
	if version == 17 {
		srqDepth = 0
	}
	w.put(cqDepth, srqDepth, srqSGE)

	type qp struct {
		kind             driver.QPType
		shared           bool
		sendSGE, recvSGE int
	}
	qps := make([]qp, 6)
	for i := range qps {
		q := qp{[]driver.QPType{driver.RC, driver.RC, driver.UD}[i%3], i >= 4 && srqDepth > 0, 1 + w.IntN(8), 1 + w.IntN(8)}
		w.put(stepNewQP, int(q.kind), map[bool]int{true: 1}[q.shared], w.IntN(1<<w.IntN(8)), q.sendSGE, w.IntN(1<<w.IntN(8)), q.recvSGE)
		qps[i] = q
	}
	for range scriptAHs {
		w.put(stepNewAH, w.Uint64(), w.IntN(256), w.IntN(1<<20), w.IntN(256), w.IntN(128))
	}
	for range 600 {
		i := w.IntN(len(qps))
		switch q, dice := qps[i], w.IntN(100); {
		case dice < 35:
			n := 1 + w.IntN(6)
			w.put(stepSend, i, n)
			for range n {
				w.putSend(q.kind, q.sendSGE)
			}
		case dice < 60 && q.shared:
			w.put(stepSharedRecv)
			w.putRecvs(srqSGE)
		case dice < 60:
			w.put(stepRecv, i)
			w.putRecvs(q.recvSGE)
		case dice < 65:
			w.put(stepArm, w.IntN(2))
		case dice < 68:
			w.put(stepReset, i)
		default:
			w.put(stepPoll)
			completions = append(completions, w.completions(cqDepth, len(qps)))
		}
	}
	w.put(stepEnd)
	return w.String(), completions
}

// completions keeps to the opcodes and flags that the C provider gets right.
func (w *scriptWriter) completions(most, qps int) []model.Completion {
	cqes := make([]model.Completion, w.IntN(most+1))
	for i := range cqes {
		const firstHandle = 2
		cqes[i] = model.Completion{
			ID: w.Uint64(), QP: w.Uint64()<<16 | uint64(firstHandle+w.IntN(qps)), Opcode: []uint32{0, 1, 2, 3, 4, 128, 129}[w.IntN(7)],
			Status: w.Uint32N(22), Length: w.Uint32(), Imm: [4]byte(binary.BigEndian.AppendUint32(nil, w.Uint32())), SrcQP: w.Uint32N(1 << 24), Flags: w.Uint32N(4),
			PKeyIndex: uint16(w.Uint32()), SrcLID: uint16(w.Uint32()), ServiceLevel: uint8(w.IntN(16)), PathBits: uint8(w.IntN(128)),
		}
	}
	return cqes
}
