// Command sumdb checks romdb's checkpoints and proofs with Go's own transparency log packages.
//
//	sumdb KEYS ledger      LEDGER CHECKPOINT...
//	sumdb KEYS inclusion   PROOF FILE
//	sumdb KEYS consistency PROOF CHECKPOINT
//
// KEYS holds signed-note verifier keys, one a line. Whatever is accepted is then altered, a part at a time, and each
// alteration must be rejected.
package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

var (
	verifiers note.Verifiers
	rejected  int
)

func must[T any](value T, err error) T {
	accept(err)
	return value
}

func accept(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func reject(what string, err error) {
	if err == nil {
		log.Fatalf("accepted %s", what)
	}
	rejected++
}

func read(path string) string {
	return string(must(os.ReadFile(path)))
}

func lines(text string) []string {
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func flipped(hash tlog.Hash) tlog.Hash {
	hash[7] ^= 1
	return hash
}

// checkpoint opens a signed note. tlog.ParseTree knows only the origin of go.sum's own log.
func checkpoint(text string) tlog.Tree {
	opened := must(note.Open([]byte(text), verifiers))
	body := lines(opened.Text)
	if len(body) != 3 || body[0] != opened.Sigs[0].Name {
		log.Fatalf("not a checkpoint: %q", opened.Text)
	}
	tree := tlog.Tree{N: must(strconv.ParseInt(body[1], 10, 64)), Hash: must(tlog.ParseHash(body[2]))}

	signature := must(base64.StdEncoding.DecodeString(opened.Sigs[0].Base64))
	signature[20] ^= 1
	for _, change := range [][2]string{
		{body[0], body[0] + "x"},
		{"\n" + body[1] + "\n", "\n" + body[1] + "0\n"},
		{body[2], flipped(tree.Hash).String()},
		{opened.Sigs[0].Base64, base64.StdEncoding.EncodeToString(signature)},
	} {
		_, err := note.Open([]byte(strings.Replace(text, change[0], change[1], 1)), verifiers)
		reject("a checkpoint with "+change[1], err)
	}
	return tree
}

// frame splits a proof into its labelled lines, its hashes and its checkpoint.
func frame(text string) (labelled map[string]string, path []tlog.Hash, tree tlog.Tree) {
	head, signed, _ := strings.Cut(text, "\n\n")
	labelled = map[string]string{}
	for _, line := range lines(head) {
		if label, value, found := strings.Cut(line, " "); found {
			labelled[label] = value
		} else {
			path = append(path, must(tlog.ParseHash(line)))
		}
	}
	return labelled, path, checkpoint(signed)
}

// checkPath requires check to accept path, but not with a hash changed, added or left out.
func checkPath(path []tlog.Hash, check func([]tlog.Hash) error) {
	accept(check(path))
	reject("a longer path", check(append(path[:len(path):len(path)], tlog.Hash{})))
	for at, hash := range path {
		reject("a shorter path", check(path[:at]))
		path[at] = flipped(hash)
		reject("an altered hash", check(path))
		path[at] = hash
	}
}

// ledger builds Go's own tree from the leaves, which must have each checkpoint's root.
func ledger(leaves []string, checkpoints []string) {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, stored[index])
		}
		return hashes, nil
	})
	for index, leaf := range leaves {
		stored = append(stored, must(tlog.StoredHashes(int64(index), []byte(leaf), reader))...)
	}
	for _, path := range checkpoints {
		if tree := checkpoint(read(path)); must(tlog.TreeHash(tree.N, reader)) != tree.Hash {
			log.Fatalf("the ledger does not have the root of %s", path)
		}
	}
}

func inclusion(proof, content string) {
	const header = "c2sp.org/tlog-proof@v1\n"
	if !strings.HasPrefix(proof, header) {
		log.Fatal("not a tlog-proof")
	}
	labelled, path, tree := frame(proof[len(header):])
	index := must(strconv.ParseInt(labelled["index"], 10, 64))
	leaf := []byte(lines(string(must(base64.StdEncoding.DecodeString(labelled["extra"]))))[0])
	var rom struct{ Digest string }
	accept(json.Unmarshal(leaf, &rom))
	if rom.Digest != fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) {
		log.Fatal("the leaf is for other content")
	}
	hash := tlog.RecordHash(leaf)
	checkPath(path, func(path []tlog.Hash) error { return tlog.CheckRecord(path, tree.N, tree.Hash, index, hash) })
	reject("another leaf", tlog.CheckRecord(path, tree.N, tree.Hash, index, tlog.RecordHash(append(leaf, ' '))))
	reject("another index", tlog.CheckRecord(path, tree.N, tree.Hash, index^1, hash))
}

func consistency(proof string, old tlog.Tree) {
	labelled, path, tree := frame(proof)
	if must(strconv.ParseInt(labelled["old"], 10, 64)) != old.N {
		log.Fatal("the proof starts from another checkpoint")
	}
	checkPath(path, func(path []tlog.Hash) error { return tlog.CheckTree(path, tree.N, tree.Hash, old.N, old.Hash) })
	reject("a fork", tlog.CheckTree(path, tree.N, tree.Hash, old.N, flipped(old.Hash)))
}

func main() {
	log.SetFlags(0)
	var known []note.Verifier
	for _, key := range lines(read(os.Args[1])) {
		known = append(known, must(note.NewVerifier(key)))
	}
	verifiers = note.VerifierList(known...)
	switch first, rest := read(os.Args[3]), os.Args[4:]; os.Args[2] {
	case "ledger":
		ledger(lines(first), rest)
	case "inclusion":
		inclusion(first, read(rest[0]))
	case "consistency":
		consistency(first, checkpoint(read(rest[0])))
	default:
		accept(errors.New("unknown check " + os.Args[2]))
	}
	fmt.Println(rejected)
}
