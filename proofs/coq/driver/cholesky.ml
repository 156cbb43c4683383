(* Chooses how to bound a quadratic from below, by factoring its matrix in floating point. Not trusted. *)

open Proved

let real q = Q.to_float (Reader.to_zarith q)

(* Each term, as (y, z, coefficient). None stands for the number 1. *)
let rec terms = function
  | Constant a -> [ (None, None, real a) ]
  | Horner (k, row, rest) ->
      let rec along = function
        | Constant a -> [ (Some k, None, real a) ]
        | Horner (j, Constant a, row) -> (Some k, Some j, real a) :: along row
        | _ -> []
      in
      along row @ terms rest

(* The rows of R, with RᵀR = matrix + shift·I. *)
let factor matrix shift =
  let n = Array.length matrix in
  let r = Array.make_matrix n n 0. in
  let rest i j =
    let sum = ref matrix.(i).(j) in
    for k = 0 to i - 1 do
      sum := !sum -. (r.(k).(i) *. r.(k).(j))
    done;
    !sum
  in
  let rec from i =
    if i = n then Some r
    else
      let pivot = rest i i +. shift in
      if pivot > 0. then (
        r.(i).(i) <- Float.sqrt pivot;
        for j = i + 1 to n - 1 do
          r.(i).(j) <- rest i j /. r.(i).(i)
        done;
        from (i + 1))
      else None
  in
  from 0

(* Far above the errors of a factor whose matrix has a diagonal near 1. *)
let headroom n = 1e-14 *. float_of_int (n * n)

type outcome =
  | Definite of (member * Float.t) list list * (member -> Float.t)  (* the roots, latest member first; and units *)
  | Marginal
  | Indefinite

let of_terms terms =
  let terms = List.filter (fun (_, _, a) -> a <> 0.) terms in
  let members = List.rev (List.sort_uniq compare (List.concat_map (fun (y, z, _) -> [ y; z ]) terms)) in
  let n = List.length members in
  let place = Hashtbl.find (Hashtbl.of_seq (List.to_seq (List.mapi (fun i z -> (z, i)) members))) in
  let units = Array.make n 1. and matrix = Array.make_matrix n n 0. in
  List.iter (fun (y, z, a) -> if y = z then units.(place y) <- Float.ldexp 1. (snd (Float.frexp a) asr 1)) terms;
  let enter i j a = matrix.(i).(j) <- matrix.(i).(j) +. (a /. 2. /. units.(i) /. units.(j)) in
  List.iter (fun (y, z, a) -> enter (place y) (place z) a; enter (place z) (place y) a) terms;
  let root row = List.filter (fun (_, a) -> a <> 0.) (List.mapi (fun j z -> (z, row.(j) *. units.(j))) members) in
  match factor matrix (-.headroom n) with
  | Some rows -> Definite (List.map root (Array.to_list rows), fun z -> try units.(place z) with Not_found -> 1.)
  | None -> if factor matrix (headroom n) = None then Indefinite else Marginal

(* A tie is left to exact elimination. *)
let choose (quadratic : polynomial) =
  let add (z, a) rest =
    match z with None -> Constant (Nodes.rational a) | Some k -> Horner (k, Constant (Nodes.rational a), rest)
  in
  let polynomial root = List.fold_right add root (Constant (Nodes.rational 0.)) in
  match of_terms (terms quadratic) with
  | Definite (roots, unit_of) -> ByRoots (List.map polynomial roots, fun y z -> Nodes.rational (unit_of y /. unit_of z))
  | Marginal -> Exactly
  | Indefinite -> GiveUp
