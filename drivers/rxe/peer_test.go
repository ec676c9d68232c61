package rxe_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

// peerVariable makes the test binary a peer, with these device options.
const peerVariable = "VERBENA_TEST_PEER"

const peerSize = 1 << 20

// greeting is what the test and its peer process tell each other.
type greeting struct {
	Endpoint verbs.Endpoint
	Memory   verbs.RemoteBuffer
	// Flood asks the peer to write changing bytes to Memory until it cannot.
	Flood bool
}

// servePeer is the peer process. It ends with its standard input.
func servePeer(options string) {
	pd := must(must(verbs.Open(must(registry.Open(context.Background(), "rxe:"+options)))).AllocPD())
	mr, cq := must(pd.Alloc(peerSize, everyRight)), must(pd.Context().CreateCQ(verbs.CQConfig{}))
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: cq}))
	var test greeting
	out := json.NewEncoder(os.Stdout)
	must(0, json.NewDecoder(os.Stdin).Decode(&test))
	must(0, qp.Connect(test.Endpoint))
	must(0, out.Encode(greeting{Endpoint: qp.Endpoint(), Memory: mr.Remote()}))
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	wcs := make([]verbs.WC, 1)
	for round := 0; test.Flood && wcs[0].Err() == nil; round++ {
		sgl := []verbs.SGE{mr.Slice(round%2*peerSize/2, peerSize/2)}
		if round < 2 {
			scramble(mr.Bytes()[round*peerSize/2:][:peerSize/2], byte(round))
		}
		must(qp.PostSend(verbs.SendWR{Op: verbs.OpWrite, SGL: sgl, Remote: test.Memory}))
		must(cq.Wait(context.Background(), wcs))
	}
	must(0, out.Encode(wcs[0].Status))
	select {}
}

// peer is another process, with a QP that is connected to one of the test's.
type peer struct {
	*os.Process
	greeting
	says *json.Decoder
}

func startPeer(t *testing.T, options string, qp *verbs.QP, hello greeting, connect ...verbs.ConnectOption) *peer {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), peerVariable+"="+options), os.Stderr
	in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	p := &peer{Process: cmd.Process, says: json.NewDecoder(out)}
	hello.Endpoint = qp.Endpoint()
	require.NoError(t, json.NewEncoder(in).Encode(hello))
	require.NoError(t, p.says.Decode(&p.greeting))
	require.NoError(t, qp.Connect(p.Endpoint, connect...))
	return p
}
