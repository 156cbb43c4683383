(* The attempts to close a goal by Taylor models, for the rules `affine` and `products`. Not trusted. *)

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
  let slopes t =
    Option.map (fun m -> List.map (fun k -> to_float g (slope k m.shape)) symbols) (get known t.left_side) in
  let mix s t =
    match (slopes s, slopes t) with
    | Some a, Some b when s.left_side < t.left_side ->
        let cancelling a b =
          if a *. b < 0. then [ [ (s.left_side, Float.abs b); (t.left_side, Float.abs a) ] ] else [] in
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
let attempt g ~nodes ~symbols ?hinted ?(bands = false) ?(next = give_up) degree goal : plan =
  let trials known =
    let own = List.map (fun t -> [ (t.left_side, 1.) ]) goal @ mixtures g symbols goal known in
    Option.fold ~none:[] ~some:(fun (weighted, roots) -> [ trial g symbols roots weighted ]) hinted
    @ List.map (trial g symbols []) own
  in
  fun _ -> Expand ({ degree; symbols; expanded_nodes = nodes; treat = treat g ~bands; trials }, next)

(* ---- Products of facts ---- *)

(* The terms of a model of degree 2, as `Cholesky` takes them. *)
let quadratic_terms g weight m =
  let rec terms factors = function
    | Times (k, p, rest) -> terms (Some k :: factors) p @ terms factors rest
    | Whole a -> ( match factors @ [ None; None ] with y :: z :: _ -> [ (y, z, weight *. to_float g a) ] | _ -> [])
  in
  (None, None, -.Float.abs weight *. to_float g m.slack) :: terms [] m.shape

(* The sum's negative is at most 0 by the cell's bounds, and above 0 once its Cholesky factor is taken from it. *)
let by_products g (hint : Hints.products) : plan =
 fun cell ->
  let symbols = Array.to_list hint.symbols_used in
  let weighted = Array.to_list (Array.map2 (fun k w -> (k, -.w)) hint.summed hint.summed_weights) in
  let trials known =
    let sums = Hashtbl.create 1024 in
    let add (y, z, a) = Hashtbl.replace sums (y, z) (a +. Option.value (Hashtbl.find_opt sums (y, z)) ~default:0.) in
    let include_product (k, w) =
      Option.iter (fun m -> List.iter add (quadratic_terms g w m)) (get known k);
      Option.iter (fun x -> add (None, None, -.w *. to_float g (if w < 0. then x.lo else x.hi))) (get cell k)
    in
    List.iter include_product weighted;
    let term (z, a) rest =
      match z with None -> Whole (in_units g a) | Some k -> Times (k, Whole (in_units g a), rest) in
    match Cholesky.of_terms (List.of_seq (Seq.map (fun ((y, z), a) -> (y, z, a)) (Hashtbl.to_seq sums))) with
    | Definite (roots, _) ->
        [ (vector g.unit weighted, List.map (fun root -> List.fold_right term root (Whole Z.zero)) roots) ]
    | _ -> []
  in
  let expanded_nodes = List.filter (fun k -> k >= 0 && not (List.mem k symbols)) (Array.to_list hint.facts) in
  Expand ({ degree = 2; symbols; expanded_nodes; treat = treat g ~bands:false; trials }, give_up)
