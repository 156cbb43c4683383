(* The attempts to close a goal by Taylor models, for the rule `affine`. Not trusted. *)

open Proved
open Nodes
open Bounds
module Z = Big

(* On a wide cell, the band of a high power is closer than its polynomial. *)
let treat g ~bands cell k =
  match g.nodes.(k) with
  | Some (Product _) -> Multiplied
  | Some (Apply (Power n, _)) when n > 0 && (n <= 2 || not bands) -> Multiplied
  | Some (Apply (f, a)) -> (
      match (f, get cell a) with
      | _, None -> ByLines []
      | Relu, Some x -> ByLines [ Enclose k; Relax (k, snd (relu_slopes g x), snd (relu_slopes g x), []) ]
      | _, Some x -> ByLines [ Enclose k; band_step g plain k f x ])
  | Some (Maximum _) when Hashtbl.mem g.relu_of k -> ByLines [ Enclose k; Restate (k, Hashtbl.find g.relu_of k) ]
  | _ -> ByLines [ Enclose k ]

let rec constant_term = function Whole a -> a | Times (_, _, rest) -> constant_term rest
let rec slope k = function Whole _ -> Z.zero | Times (j, p, rest) -> if j = k then constant_term p else slope k rest
let most_mixed_terms = 5

(* The best mixture of two affine forms is one in which some symbol cancels. *)
let mixtures g symbols goal known =
  let slopes t = Option.map (fun m -> List.map (fun k -> to_float g (slope k m.shape)) symbols) (get known t.left_side) in
  let mix s t =
    match (slopes s, slopes t) with
    | Some a, Some b when s.left_side < t.left_side ->
        let cancelling a b = if a *. b < 0. then [ [ (s.left_side, Float.abs b); (t.left_side, Float.abs a) ] ] else [] in
        List.concat (List.map2 cancelling a b)
    | _ -> []
  in
  if List.length goal > most_mixed_terms then [] else List.concat_map (fun s -> List.concat_map (mix s) goal) goal

(* Each root is a constant, and then a coefficient for each symbol. *)
let trial g symbols roots weighted : trial =
  let scale = 1. /. Float.sqrt (largest_weight weighted) in
  let root (row : Float.t array) =
    let coefficient i = Whole (in_units g (row.(i) *. scale)) in
    fst (List.fold_left (fun (rest, i) k -> (Times (k, coefficient i, rest), i + 1)) (coefficient 0, 1) symbols)
  in
  (vector g.unit (normalised weighted), List.map root roots)

(* It tries the [hinted] weights and roots, each term alone, and mixtures of two. *)
let attempt g ~nodes ~symbols ?hinted ?(bands = false) degree goal : plan =
  let trials known =
    let own = List.map (fun t -> [ (t.left_side, 1.) ]) goal @ mixtures g symbols goal known in
    Option.fold ~none:[] ~some:(fun (weighted, roots) -> [ trial g symbols roots weighted ]) hinted
    @ List.map (trial g symbols []) own
  in
  fun _ -> Expanded { degree; symbols; expanded_nodes = nodes; treat = treat g ~bands; trials }
