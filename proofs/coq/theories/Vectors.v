(** * Sparse vectors of integers

    They are fast when their variables fall from first to last. No lemma needs that order. *)

From Outward Require Import Ranges.

Inductive vector := Zero | Entry (k : variable) (a : Z) (rest : vector).

Fixpoint dot (p : vector) (x : valuation) : R :=
  match p with Zero => 0 | Entry k a rest => IZR a * x k + dot rest x end.

Fixpoint times (a : Z) (p : vector) : vector :=
  match p with Zero => Zero | Entry k b rest => Entry k (a * b) (times a rest) end.

Fixpoint add (p q : vector) : vector :=
  match p with
  | Zero => q
  | Entry i a p' =>
      (fix add_p q :=
         match q with
         | Zero => p
         | Entry j b q' =>
             if (i =? j)%nat then Entry i (a + b) (add p' q')
             else if (j <? i)%nat then Entry i a (add p' q)
             else Entry j b (add_p q')
         end) q
  end.

(** m·p + n·q. The rows of a dense layer have the same variables, and then it builds no other vector. *)
Fixpoint mixture (m : Z) (p : vector) (n : Z) (q : vector) : vector :=
  match p, q with
  | Entry i a p', Entry j b q' =>
      if (i =? j)%nat then Entry i (m * a + n * b) (mixture m p' n q') else add (times m p) (times n q)
  | _, _ => add (times m p) (times n q)
  end.

(** A sum of many multiples is formed as a balanced tree, so that a short row never walks along a long sum. *)
Fixpoint mix_pairs (rows : list (Z * vector)) : list vector :=
  match rows with
  | [] => []
  | [(m, p)] => [times m p]
  | (m, p) :: (n, q) :: rest => mixture m p n q :: mix_pairs rest
  end.

Fixpoint add_pairs (ps : list vector) : list vector :=
  match ps with p :: q :: rest => add p q :: add_pairs rest | _ => ps end.

Fixpoint add_all (rounds : nat) (ps : list vector) : vector :=
  match rounds, ps with
  | S rounds, _ :: _ :: _ => add_all rounds (add_pairs ps)
  | _, _ => fold_right add Zero ps
  end.

Definition combination (rows : list (Z * vector)) : vector := add_all (length rows) (mix_pairs rows).

Section Values.
Variable x : valuation.

Fixpoint dots (rows : list (Z * vector)) : R :=
  match rows with [] => 0 | (m, p) :: rest => IZR m * dot p x + dots rest end.

Let total := fold_right (fun p sum => dot p x + sum) 0.

Lemma dot_times a p : dot (times a p) x = IZR a * dot p x.
Proof. induction p; simpl; rewrite ?mult_IZR, ?IHp; ring. Qed.

Lemma dot_add p : forall q, dot (add p q) x = dot p x + dot q x.
Proof.
  induction p as [|i a p IHp]; [intro; simpl; ring|].
  induction q as [|j b q IHq]; [simpl; ring|]. simpl in *.
  destruct (Nat.eqb_spec i j) as [->|]; [|destruct (j <? i)%nat]; simpl; rewrite ?plus_IZR, ?IHp, ?IHq; simpl; ring.
Qed.

Lemma dot_mixture m n p : forall q, dot (mixture m p n q) x = IZR m * dot p x + IZR n * dot q x.
Proof.
  induction p as [|i a p IH]; intros [|j b q]; cbn [mixture]; try destruct (Nat.eqb_spec i j) as [->|];
    rewrite ?dot_add, ?dot_times; try reflexivity.
  simpl. rewrite IH, plus_IZR, !mult_IZR. ring.
Qed.

Lemma total_mix_pairs : forall rows, total (mix_pairs rows) = dots rows.
Proof.
  fix IH 1. intros [|[m p] [|[n q] rest]]; simpl; [easy | now rewrite dot_times | rewrite dot_mixture, IH; ring].
Qed.

Lemma total_add_pairs : forall ps, total (add_pairs ps) = total ps.
Proof. fix IH 1. intros [|p [|q rest]]; simpl; [easy | easy | rewrite dot_add, IH; ring]. Qed.

Lemma dot_add_all rounds : forall ps, dot (add_all rounds ps) x = total ps.
Proof.
  assert (plain : forall ps, dot (fold_right add Zero ps) x = total ps).
  { induction ps; simpl; [easy | now rewrite dot_add, IHps]. }
  induction rounds; intros [|p [|q rest]]; try apply plain. cbn [add_all]. now rewrite IHrounds, total_add_pairs.
Qed.

Lemma dot_combination rows : dot (combination rows) x = dots rows.
Proof. unfold combination. now rewrite dot_add_all, total_mix_pairs. Qed.

End Values.
