// Package mapi is the Machine API's vocabulary: its labels and annotations, and the one
// answer to each basic question about a Machine or MachineSet. It imports nothing of
// Muster's, so every package can use it.
package mapi
