package fakekernel

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestDecodeStore(t *testing.T) {
	regs := &unix.PtraceRegs{Rax: 0xa, Rbx: 0xb, Rsi: 0x51, R9: 0x9}
	for text, c := range map[string]struct {
		code string
		want Store
	}{
		"mov %ebx,(%rax)":            {"\x89\x18", Store{Width: 4, Value: 0xb}},
		"mov %esi,0x4(%r12)":         {"\x41\x89\x74\x24\x04", Store{Width: 4, Value: 0x51}},
		"mov %r9,0x800(%rdi)":        {"\x4c\x89\x8f\x00\x08\x00\x00", Store{Width: 8, Value: 0x9}},
		"mov %rax,0x10(,%rcx,8)":     {"\x48\x89\x04\xcd\x10\x00\x00\x00", Store{Width: 8, Value: 0xa}},
		"mov %ax,(%rdx)":             {"\x66\x89\x02", Store{Width: 2, Value: 0xa}},
		"movl $0x12345678,0x8(%rax)": {"\xc7\x40\x08\x78\x56\x34\x12", Store{Width: 4, Value: 0x12345678}},
		"xchg %ebx,(%rax)":           {code: "\x87\x18"},
		"mov (%rax),%ebx":            {code: "\x8b\x18"},
		"movups %xmm0,(%rax)":        {code: "\x0f\x11\x00"},
	} {
		var code [15]byte
		want := copy(code[:], c.code)
		if c.want.Width == 0 {
			want = 0
		}
		store, size := decodeStore(code, regs)
		assert.Equal(t, c.want, store, text)
		assert.Equal(t, want, size, text)
	}
}
