//go:build !amd64

package dma

const canFold = false

func (c CRC) foldCopy(dst, src []byte) CRC { return c.copyThenAdd(dst, src) }

func (c CRC) foldAdd(b []byte) CRC { return c.Add(b) }

func wideCopy(dst, src []byte) { copy(dst, src) }
