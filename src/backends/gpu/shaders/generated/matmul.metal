#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
constant int fc_kBits_0 [[function_constant(0)]];
constant int kBits_0 = is_function_constant_defined(fc_kBits_0) ? fc_kBits_0 : int(4);
constant int fc_kTopBits_0 [[function_constant(9)]];
constant int kTopBits_0 = is_function_constant_defined(fc_kTopBits_0) ? fc_kTopBits_0 : int(0);
constant int fc_kHasMins_0 [[function_constant(4)]];
constant int kHasMins_0 = is_function_constant_defined(fc_kHasMins_0) ? fc_kHasMins_0 : int(0);
constant int fc_kEntry_0 [[function_constant(6)]];
constant int kEntry_0 = is_function_constant_defined(fc_kEntry_0) ? fc_kEntry_0 : int(0);
constant int fc_kHighBits_0 [[function_constant(8)]];
constant int kHighBits_0 = is_function_constant_defined(fc_kHighBits_0) ? fc_kHighBits_0 : int(0);
constant int fc_kIsLeftAligned_0 [[function_constant(7)]];
constant int kIsLeftAligned_0 = is_function_constant_defined(fc_kIsLeftAligned_0) ? fc_kIsLeftAligned_0 : int(0);
float2 f16tof32_0(uint2 value_0)
{
    thread float2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<half>((ushort)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
constant int fc_kScaleWords_0 [[function_constant(12)]];
constant int kScaleWords_0 = is_function_constant_defined(fc_kScaleWords_0) ? fc_kScaleWords_0 : int(0);
constant int fc_kLowWords_0 [[function_constant(11)]];
constant int kLowWords_0 = is_function_constant_defined(fc_kLowWords_0) ? fc_kLowWords_0 : int(4);
constant int fc_kHasTable_0 [[function_constant(3)]];
constant int kHasTable_0 = is_function_constant_defined(fc_kHasTable_0) ? fc_kHasTable_0 : int(0);
struct CodeTables_0
{
    array<uint, int(4)> levels_0;
    ushort device* codebook_0;
};
struct MatrixArgs_0
{
    ulong data_0;
    long band_bytes_0;
    long expert_bytes_0;
    int layout_0;
    float scale_0;
    CodeTables_0 tables_0;
};
struct ActivationArgs_0
{
    int kind_0;
    float limit_0;
};
struct OperandArgs_0
{
    MatrixArgs_0 matrix_0;
    float scale_1;
    float device* expert_scales_0;
    float device* bias_0;
    int bias_stride_0;
    ActivationArgs_0 activation_0;
};
struct Inputs_0
{
    ulong data_1;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_0;
};
struct Rows_0
{
    float device* data_2;
    long stride_0;
};
struct Output_0
{
    Rows_0 rows_0;
    Inputs_0 inputs_0;
};
struct JobArgs_0
{
    array<OperandArgs_0, int(2)> operands_0;
    int operand_count_0;
    int rows_1;
    int heads_1;
    int head_stride_0;
    int chunks_0;
    int segments_0;
    int segment_chunks_0;
    Inputs_0 inputs_1;
    Rows_0 addend_0;
    Rows_0 factor_0;
    Output_0 out_0;
    Rows_0 partial_0;
};
struct BlockWork_0
{
    JobArgs_0 device* job_0;
    int block_0;
    int expert_0;
    int tokens_0;
    int first_token_0;
    int device* pairs_0;
    int pairs_per_input_0;
};
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<array<uint, int(256)>, int(2)> threadgroup* level_pairs_0;
    array<array<float4, int(64)>, int(2)> threadgroup* weight_scales_0;
    array<array<array<uint4, int(64)>, int(4)>, int(4)> threadgroup* weights_0;
    array<array<float3, int(64)>, int(2)> threadgroup* token_scales_0;
    array<array<array<uint4, int(64)>, int(4)>, int(2)> threadgroup* inputs_2;
};
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_1;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_1;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_2;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_0;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_3;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_2;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct ExpertTile_0
{
    int expert_1;
    int first_1;
};
struct ExpertLists_0
{
    int device* counts_0;
    int device* pairs_1;
    ExpertTile_0 device* tiles_0;
    int experts_0;
    int capacity_0;
};
struct NormArgs_0
{
    bool present_0;
    bool center_0;
    float epsilon_0;
    float device* weight_0;
    float device* bias_1;
    bool per_run_0;
};
struct Source_0
{
    Rows_0 in_0;
    int width_0;
    NormArgs_0 norm_0;
};
struct MatmulArgs_0
{
    Batch_0 device* batch_0;
    ExpertLists_0 lists_0;
    int pairs_per_input_1;
    int tile_tokens_0;
    int prefetch_chunks_0;
    bool split_k_0;
    Source_0 source_1;
    array<int, int(4)> end_blocks_0;
    array<JobArgs_0, int(4)> jobs_0;
};
BlockWork_0 BlockWork_x24init_0(int3 index_0, KernelContext_0 thread* kernelContext_0)
{
    MatmulArgs_0 device* args_0 = (MatmulArgs_0 device*)kernelContext_0->constants_0->arguments_0;
    thread BlockWork_0 _S1;
    (&_S1)->job_0 = &args_0->jobs_0[kernelContext_0->constants_0->variant_0];
    int _S2 = args_0->end_blocks_0[kernelContext_0->constants_0->variant_0];
    int _S3;
    if((kernelContext_0->constants_0->variant_0) > int(0))
    {
        _S3 = args_0->end_blocks_0[kernelContext_0->constants_0->variant_0 - int(1)];
    }
    else
    {
        _S3 = int(0);
    }
    int blocks_0 = _S2 - _S3;
    int _S4 = index_0.y;
    int _S5 = blocks_0 / (&_S1)->job_0->heads_1;
    int _S6 = _S4 % _S5;
    (&_S1)->block_0 = _S6;
    int _S7 = blocks_0 / (&_S1)->job_0->heads_1;
    int _S8 = _S4 / _S7;
    (&_S1)->expert_0 = _S8;
    int _S9 = index_0.x;
    int _S10 = _S9 * args_0->tile_tokens_0;
    (&_S1)->first_token_0 = _S10;
    (&_S1)->tokens_0 = min(args_0->batch_0->count_2 - _S10, args_0->tile_tokens_0);
    (&_S1)->pairs_0 = nullptr;
    (&_S1)->pairs_per_input_0 = args_0->pairs_per_input_1;
    ExpertLists_0 lists_1 = args_0->lists_0;
    if((args_0->lists_0.experts_0) == int(0))
    {
        return _S1;
    }
    (&_S1)->tokens_0 = int(0);
    if(_S9 >= (*(lists_1.counts_0 + lists_1.experts_0)))
    {
        return _S1;
    }
    ExpertTile_0 device* _S11 = lists_1.tiles_0 + _S9;
    ExpertTile_0 entry_0 = *_S11;
    (&_S1)->expert_0 = (*_S11).expert_1;
    (&_S1)->pairs_0 = lists_1.pairs_1 + (entry_0.expert_1 * lists_1.capacity_0 + entry_0.first_1);
    (&_S1)->tokens_0 = min(*(lists_1.counts_0 + entry_0.expert_1) - entry_0.first_1, args_0->tile_tokens_0);
    return _S1;
}
void fill_level_pairs_0(int operand_0, CodeTables_0 device* tables_2, int thread_0, KernelContext_0 thread* kernelContext_1)
{
    if(kHasTable_0 == int(0))
    {
        return;
    }
    int _S12 = thread_0 % int(16);
    int _S13 = thread_0 / int(16);
    (*kernelContext_1->level_pairs_0)[operand_0][thread_0] = (((tables_2->levels_0[_S12 / int(4)]) >> uint(_S12 % int(4) * int(8))) & 255U) | ((((tables_2->levels_0[_S13 / int(4)]) >> uint(_S13 % int(4) * int(8))) & 255U) << 8U);
    return;
}
void BlockWork_share_levels_0(const BlockWork_0 thread* this_0, int thread_1, KernelContext_0 thread* kernelContext_2)
{
    int operand_1 = int(0);
    for(;;)
    {
        JobArgs_0 device* _S14 = this_0->job_0;
        if(operand_1 < (this_0->job_0->operand_count_0))
        {
        }
        else
        {
            break;
        }
        fill_level_pairs_0(operand_1, &(&(&_S14->operands_0[operand_1])->matrix_0)->tables_0, thread_1, kernelContext_2);
        operand_1 = operand_1 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
ulong BlockWork_band_at_0(const BlockWork_0 thread* this_1, int operand_2, int row_1)
{
    ulong _S15 = (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->data_0;
    long _S16 = long(this_1->expert_0) * (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->expert_bytes_0;
    int _S17;
    if(row_1 < (this_1->job_0->rows_1))
    {
        _S17 = row_1 / int(16);
    }
    else
    {
        _S17 = int(0);
    }
    return _S15 + ulong(_S16 + long(_S17) * (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->band_bytes_0);
}
int BlockWork_output_row_0(const BlockWork_0 thread* this_2, int token_1)
{
    int _S18 = min(token_1, this_2->tokens_0 - int(1));
    int device* _S19 = this_2->pairs_0;
    int _S20;
    if((this_2->pairs_0) != nullptr)
    {
        _S20 = *(_S19 + _S18);
    }
    else
    {
        _S20 = this_2->first_token_0 + _S18;
    }
    return _S20;
}
int parts_of_0(int total_0, int size_0)
{
    int _S21 = (total_0 + size_0 - int(1)) / size_0;
    return _S21;
}
ulong first_chunk_of_0(const Inputs_0 thread* inputs_3, int row_2, int head_0)
{
    int _S22 = parts_of_0(inputs_3->columns_0, int(128));
    int _S23;
    if(inputs_3->halves_0)
    {
        _S23 = int(272);
    }
    else
    {
        _S23 = int(176);
    }
    return inputs_3->data_1 + ulong(row_2 * inputs_3->heads_0 + head_0) * ulong(_S22 * _S23);
}
ulong BlockWork_inputs_of_0(const BlockWork_0 thread* this_3, int token_2)
{
    Inputs_0 _S24 = this_3->job_0->inputs_1;
    int _S25 = BlockWork_output_row_0(this_3, token_2);
    int _S26 = _S25 / this_3->pairs_per_input_0;
    int _S27;
    if(((&this_3->job_0->inputs_1)->heads_0) > int(1))
    {
        _S27 = this_3->expert_0;
    }
    else
    {
        _S27 = int(0);
    }
    thread Inputs_0 _S28 = _S24;
    ulong _S29 = first_chunk_of_0(&_S28, _S26, _S27);
    return _S29;
}
constant int fc_kChunkBytes_0 [[function_constant(16)]];
constant int kChunkBytes_0 = is_function_constant_defined(fc_kChunkBytes_0) ? fc_kChunkBytes_0 : int(0);
constant int fc_kLowParts_0 [[function_constant(10)]];
constant int kLowParts_0 = is_function_constant_defined(fc_kLowParts_0) ? fc_kLowParts_0 : int(4);
uint load_word_0(ulong address_0)
{
    return *(uint device*)address_0;
}
constant int fc_kHighOffset_0 [[function_constant(14)]];
constant int kHighOffset_0 = is_function_constant_defined(fc_kHighOffset_0) ? fc_kHighOffset_0 : int(0);
constant int fc_kScalesOffset_0 [[function_constant(15)]];
constant int kScalesOffset_0 = is_function_constant_defined(fc_kScalesOffset_0) ? fc_kScalesOffset_0 : int(0);
constant int fc_kTopsOffset_0 [[function_constant(13)]];
constant int kTopsOffset_0 = is_function_constant_defined(fc_kTopsOffset_0) ? fc_kTopsOffset_0 : int(0);
struct Piece_0
{
    uint4 low_0;
    uint4 more_0;
    uint2 tops_0;
    int part_0;
};
Piece_0 Piece_x24init_0(ulong chunk_0, int row_3, int own_part_0)
{
    thread Piece_0 _S30;
    (&_S30)->part_0 = own_part_0;
    uint4 _S31 = uint4(int4(int(0)) );
    (&_S30)->more_0 = _S31;
    (&_S30)->low_0 = _S31;
    (&_S30)->tops_0 = uint2(int2(int(0)) );
    int _S32 = int(4) / kLowParts_0;
    int low_part_0 = own_part_0 / _S32;
    ulong first_2 = chunk_0 + ulong(int(4) * min(kLowWords_0, int(4)) * (row_3 * kLowParts_0 + low_part_0));
    if(kLowWords_0 == int(1))
    {
        (&_S30)->low_0.x = load_word_0(first_2);
    }
    if(kLowWords_0 == int(2))
    {
        uint2 _S33 = ((*(uint2 device*)((first_2))));
        (&_S30)->low_0 = uint4(_S33, 0U, 0U);
    }
    if(kLowWords_0 >= int(4))
    {
        uint4 _S34 = ((*(uint4 device*)((first_2))));
        (&_S30)->low_0 = _S34;
    }
    if(kLowWords_0 == int(8))
    {
        uint4 _S35 = ((*(uint4 device*)((first_2 + 1024ULL))));
        (&_S30)->more_0 = _S35;
    }
    ulong high_0 = chunk_0 + ulong(kHighOffset_0 + int(4) * kHighBits_0 * (row_3 * int(4) + (&_S30)->part_0));
    if(kHighBits_0 == int(1))
    {
        (&_S30)->more_0.x = load_word_0(high_0);
    }
    if(kHighBits_0 == int(2))
    {
        uint2 _S36 = ((*(uint2 device*)((high_0))));
        (&_S30)->more_0 = uint4(_S36, 0U, 0U);
    }
    if(kTopBits_0 == int(0))
    {
        return _S30;
    }
    int offset_0 = kScalesOffset_0 + int(4) * kScaleWords_0 * row_3 + kTopsOffset_0 + kTopBits_0 * low_part_0;
    int _S37 = offset_0 & int(-4);
    uint word_0 = load_word_0(chunk_0 + ulong(_S37));
    if(kTopBits_0 <= int(4))
    {
        (&_S30)->tops_0.x = word_0 >> uint(offset_0 % int(4) * int(8));
        (&_S30)->tops_0.y = ((&_S30)->tops_0.x) >> uint(int(4) * kTopBits_0);
    }
    else
    {
        ulong both_0 = (ulong(word_0) | (ulong(load_word_0(chunk_0 + ulong(_S37 + int(4)))) << 32U)) >> uint(offset_0 % int(4) * int(8));
        (&_S30)->tops_0 = uint2(uint(both_0), uint(both_0 >> uint(int(4) * kTopBits_0)));
    }
    return _S30;
}
constant int fc_kGroup_0 [[function_constant(2)]];
constant int kGroup_0 = is_function_constant_defined(fc_kGroup_0) ? fc_kGroup_0 : int(32);
bool has_two_groups_0()
{
    return kGroup_0 < int(32);
}
constant int fc_kScales_0 [[function_constant(1)]];
constant int kScales_0 = is_function_constant_defined(fc_kScales_0) ? fc_kScales_0 : int(0);
constant int fc_kScaleColumns_0 [[function_constant(5)]];
constant int kScaleColumns_0 = is_function_constant_defined(fc_kScaleColumns_0) ? fc_kScaleColumns_0 : int(32);
uint scale_bits_0(ulong scales_0, int first_3)
{
    return (load_word_0(scales_0 + ulong(first_3 / int(32) * int(4)))) >> uint(first_3 % int(32));
}
float2 from_halves_0(uint word_1)
{
    return f16tof32_0(uint2(word_1 & 65535U, word_1 >> 16U));
}
float half_at_0(ulong scales_1, int index_1)
{
    return from_halves_0(scale_bits_0(scales_1, int(16) * index_1)).x;
}
int4 from_bytes_0(uint word_2)
{
    return int4(int(word_2 << 24U), int(word_2 << 16U), int(word_2 << 8U), int(word_2)) >> (uint4(24U) );
}
float2 group_scales_0(ulong scales_2, int group_0)
{
    int groups_0 = int(128) / kGroup_0;
    switch(kScales_0)
    {
    case int(1):
        {
            int _S38 = group_0 * kGroup_0 / kScaleColumns_0;
            float _S39 = half_at_0(scales_2, _S38);
            float _S40;
            if(kHasMins_0 != int(0))
            {
                _S40 = half_at_0(scales_2, groups_0 + group_0);
            }
            else
            {
                _S40 = 0.0f;
            }
            return float2(_S39, _S40);
        }
    case int(2):
        {
            return float2((as_type<float>(((scale_bits_0(scales_2, int(16) * group_0)) << 16U))), 0.0f);
        }
    case int(3):
        {
            float own_0 = float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * group_0)).x);
            if(!(kHasMins_0 != int(0)))
            {
                return float2((as_type<float>((load_word_0(scales_2)))) * own_0, 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(own_0, float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * (groups_0 + group_0))).x));
        }
    case int(4):
        {
            if(!(kHasMins_0 != int(0)))
            {
                return float2(half_at_0(scales_2, int(0)) * float(2U * ((scale_bits_0(scales_2, int(16) + int(4) * group_0)) & 15U) + 1U), 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(float((scale_bits_0(scales_2, int(32) + int(4) * group_0)) & 15U), float((scale_bits_0(scales_2, int(32) + int(4) * (groups_0 + group_0))) & 15U));
        }
    default:
        {
            return float2(1.0f, 0.0f);
        }
    }
}
float4 step_scales_0(ulong chunk_1, int row_4, int step_0)
{
    ulong scales_3 = chunk_1 + ulong(kScalesOffset_0 + int(4) * kScaleWords_0 * row_4);
    if(!has_two_groups_0())
    {
        float2 _S41 = group_scales_0(scales_3, step_0);
        return _S41.xyxy;
    }
    int _S42 = int(2) * step_0;
    float2 _S43 = group_scales_0(scales_3, _S42);
    float2 _S44 = group_scales_0(scales_3, _S42 + int(1));
    return float4(_S43, _S44);
}
bool has_floats_0()
{
    return kBits_0 >= int(16);
}
uint4 load_halves_0(ulong chunk_2, int row_5, int part_1, int step_1, int term_0)
{
    uint4 _S45 = ((*(uint4 device*)((chunk_2 + ulong((step_1 * (kBits_0 / int(16)) + term_0) * int(1024) + int(16) * (row_5 * int(4) + part_1))))));
    return _S45;
}
uint Piece_moved_0(uint word_3, int width_1, int from_0, int to_0)
{
    return ((word_3 >> uint(from_0)) & (((1U << uint(width_1)) - 1U) * 16843009U)) << uint(to_0);
}
uint Piece_fields_0(uint4 plane_0, int width_2, int step_2)
{
    int _S46 = step_2 * width_2;
    return ((plane_0[_S46 / int(4)]) >> uint(_S46 % int(4))) & (((1U << uint(width_2)) - 1U) * 286331153U);
}
uint Piece_bytes_0(const Piece_0 thread* this_4, int step_3, int late_0, int operand_3, ushort device* codebook_1, KernelContext_0 thread* kernelContext_3)
{
    int index_2 = int(2) * step_3 + late_0;
    uint nibbles_0;
    if(kBits_0 == int(8))
    {
        if(index_2 < int(4))
        {
            nibbles_0 = this_4->low_0[index_2 % int(4)];
        }
        else
        {
            nibbles_0 = this_4->more_0[index_2 % int(4)];
        }
        return nibbles_0;
    }
    if(kHasTable_0 == int(0))
    {
        int _S47 = int(4) * late_0;
        int _S48 = step_3 * kHighBits_0;
        return (Piece_moved_0(this_4->low_0[step_3], int(4), _S47, int(4) * kIsLeftAligned_0)) | (Piece_moved_0(this_4->more_0[_S48 / int(4)], kHighBits_0, _S47 + _S48 % int(4), int(4) - kHighBits_0 * kIsLeftAligned_0));
    }
    if(kEntry_0 > int(0))
    {
        int _S49 = index_2 % int(4);
        uint entry_1 = (((this_4->low_0[index_2 / int(4)]) >> uint(_S49 * int(8))) & 255U) | ((((this_4->tops_0[index_2 / int(4)]) >> uint(_S49 * kTopBits_0)) & ((1U << uint(kTopBits_0)) - 1U)) << 8U);
        if(kEntry_0 == int(8))
        {
            nibbles_0 = 2U * entry_1 + uint(this_4->part_0 % int(2));
        }
        else
        {
            nibbles_0 = entry_1;
        }
        nibbles_0 = uint(*(codebook_1 + nibbles_0));
    }
    else
    {
        nibbles_0 = (Piece_fields_0(this_4->low_0, kLowWords_0, step_3)) >> uint(int(16) * late_0);
    }
    uint nibbles_1 = nibbles_0 | (((Piece_fields_0(this_4->more_0, kHighBits_0, step_3)) << uint(kBits_0 - int(1))) >> uint(int(16) * late_0));
    return ((*kernelContext_3->level_pairs_0)[operand_3][nibbles_1 & 255U]) | (((*kernelContext_3->level_pairs_0)[operand_3][(nibbles_1 >> 8U) & 255U]) << 16U);
}
void stage_weights_0(ulong chunk_3, const Piece_0 thread* piece_0, int step_4, int thread_2, int operand_4, ushort device* codebook_2, KernelContext_0 thread* kernelContext_4)
{
    int row_6 = thread_2 / int(4);
    int part_2 = thread_2 % int(4);
    if(part_2 < int(2))
    {
        float4 _S50 = step_scales_0(chunk_3, row_6 % int(16), step_4 + part_2);
        (*kernelContext_4->weight_scales_0)[part_2][row_6] = _S50;
    }
    int i_1;
    if(has_floats_0())
    {
        i_1 = int(0);
        for(;;)
        {
            if(i_1 < (kBits_0 / int(8)))
            {
            }
            else
            {
                break;
            }
            uint4 _S51 = load_halves_0(chunk_3, row_6 % int(16), part_2, step_4 + i_1 % int(2), i_1 / int(2));
            (*kernelContext_4->weights_0)[i_1][part_2][row_6] = _S51;
            i_1 = i_1 + int(1);
        }
        return;
    }
    thread uint4 codes_0;
    i_1 = int(0);
    for(;;)
    {
        if(i_1 < int(4))
        {
        }
        else
        {
            break;
        }
        uint _S52 = Piece_bytes_0(piece_0, step_4 + i_1 / int(2), i_1 % int(2), operand_4, codebook_2, kernelContext_4);
        codes_0[i_1] = _S52;
        i_1 = i_1 + int(1);
    }
    (*kernelContext_4->weights_0)[int(0)][part_2][row_6] = codes_0;
    return;
}
int input_chunk_bytes_0()
{
    int _S53;
    if(has_floats_0())
    {
        _S53 = int(272);
    }
    else
    {
        _S53 = int(176);
    }
    return _S53;
}
struct HalfInputs_0
{
    array<array<array<array<array<uint, int(2)>, int(2)>, int(2)>, int(4)>, int(2)> codes_1;
    array<float, int(4)> scales_4;
};
struct ByteInputs_0
{
    array<array<array<uint, int(2)>, int(4)>, int(4)> codes_2;
    array<float, int(4)> scales_5;
    array<float, int(4)> sums_0;
    array<float, int(4)> first_half_sums_0;
};
float3 input_scales_0(ulong chunk_4, int step_5)
{
    if(has_floats_0())
    {
        return float3(((HalfInputs_0 device*)chunk_4)->scales_4[step_5], 0.0f, 0.0f);
    }
    ByteInputs_0 device* bytes_0 = (ByteInputs_0 device*)chunk_4;
    float _S54 = bytes_0->scales_5[step_5];
    float _S55;
    if(kHasMins_0 != int(0))
    {
        _S55 = bytes_0->sums_0[step_5];
    }
    else
    {
        _S55 = 0.0f;
    }
    bool _S56;
    if(kHasMins_0 != int(0))
    {
        _S56 = has_two_groups_0();
    }
    else
    {
        _S56 = false;
    }
    float _S57;
    if(_S56)
    {
        _S57 = bytes_0->first_half_sums_0[step_5];
    }
    else
    {
        _S57 = 0.0f;
    }
    return float3(_S54, _S55, _S57);
}
int half_codes_offset_0(int part_3, int step_6)
{
    return int(16) * ((step_6 / int(2) * int(4) + part_3) * int(2) + step_6 % int(2));
}
int byte_codes_offset_0(int part_4, int step_7)
{
    return int(8) * (part_4 * int(4) + step_7);
}
void stage_inputs_0(ulong chunk_5, int step_8, int thread_3, KernelContext_0 thread* kernelContext_5)
{
    int token_3 = thread_3 / int(4);
    int part_5 = thread_3 % int(4);
    if(part_5 < int(2))
    {
        (*kernelContext_5->token_scales_0)[part_5][token_3] = input_scales_0(chunk_5, step_8 + part_5);
    }
    bool _S58 = has_floats_0();
    int _S59;
    if(_S58)
    {
        _S59 = half_codes_offset_0(part_5, step_8);
    }
    else
    {
        _S59 = byte_codes_offset_0(part_5, step_8);
    }
    uint4 _S60 = ((*(uint4 device*)((chunk_5 + ulong(_S59)))));
    (*kernelContext_5->inputs_2)[int(0)][part_5][token_3] = _S60;
    if(_S58)
    {
        uint4 _S61 = ((*(uint4 device*)((chunk_5 + ulong(half_codes_offset_0(part_5, step_8 + int(1)))))));
        (*kernelContext_5->inputs_2)[int(1)][part_5][token_3] = _S61;
    }
    return;
}
float add_halves_0(float total_1, uint4 weights_1, uint4 inputs_4)
{
    float _S62 = total_1;
    int i_2 = int(0);
    for(;;)
    {
        if(i_2 < int(4))
        {
        }
        else
        {
            break;
        }
        float2 a_0 = from_halves_0(weights_1[i_2]);
        float2 b_0 = from_halves_0(inputs_4[i_2]);
        float _S63 = fma(a_0.y, b_0.y, fma(a_0.x, b_0.x, _S62));
        int i_3 = i_2 + int(1);
        _S62 = _S63;
        i_2 = i_3;
    }
    return _S62;
}
float part_of_halves_0(int step_9, int part_6, int row_7, int token_4, KernelContext_0 thread* kernelContext_6)
{
    uint4 given_0 = (*kernelContext_6->inputs_2)[step_9][part_6][token_4];
    float total_2 = add_halves_0(0.0f, (*kernelContext_6->weights_0)[step_9][part_6][row_7], (*kernelContext_6->inputs_2)[step_9][part_6][token_4]);
    float _S64;
    if(kBits_0 == int(32))
    {
        _S64 = add_halves_0(total_2, (*kernelContext_6->weights_0)[int(2) + step_9][part_6][row_7], given_0);
    }
    else
    {
        _S64 = total_2;
    }
    return _S64;
}
float total_of_halves_0(int step_10, int row_8, int token_5, KernelContext_0 thread* kernelContext_7)
{
    int part_7 = int(0);
    float total_3 = 0.0f;
    for(;;)
    {
        if(part_7 < int(4))
        {
        }
        else
        {
            break;
        }
        float _S65 = part_of_halves_0(step_10, part_7, row_8, token_5, kernelContext_7);
        float _S66 = part_of_halves_0(step_10, part_7 + int(1), row_8, token_5, kernelContext_7);
        float total_4 = total_3 + (_S65 + _S66);
        part_7 = part_7 + int(2);
        total_3 = total_4;
    }
    return total_3;
}
int2 add_bytes_0(int2 totals_0, uint2 weights_2, uint2 inputs_5)
{
    thread int2 _S67 = totals_0;
    int _S68 = (((totals_0.x) + int(dot(float4(as_type<char4>((weights_2.x))), float4(as_type<char4>((inputs_5.x)))))));
    _S67.x = _S68;
    if(has_two_groups_0())
    {
        int _S69 = _S67.x;
        int _S70 = (((_S67.y) + int(dot(float4(as_type<char4>((weights_2.y))), float4(as_type<char4>((inputs_5.y)))))));
        return int2(_S69, _S70);
    }
    int _S71 = (((_S67.x) + int(dot(float4(as_type<char4>((weights_2.y))), float4(as_type<char4>((inputs_5.y)))))));
    return int2(_S71, int(0));
}
float4 totals_of_bytes_0(const array<uint4, int(4)> thread* row_9, int token_6, KernelContext_0 thread* kernelContext_8)
{
    int4 totals_1 = int4(int(0)) ;
    int part_8 = int(0);
    for(;;)
    {
        if(part_8 < int(4))
        {
        }
        else
        {
            break;
        }
        int2 _S72 = add_bytes_0(totals_1.xy, (*row_9)[part_8].xy, (*kernelContext_8->inputs_2)[int(0)][part_8][token_6].xy);
        int2 _S73 = add_bytes_0(totals_1.zw, (*row_9)[part_8].zw, (*kernelContext_8->inputs_2)[int(0)][part_8][token_6].zw);
        int4 _S74 = int4(_S72, _S73);
        int part_9 = part_8 + int(1);
        totals_1 = _S74;
        part_8 = part_9;
    }
    return float4(totals_1);
}
float scaled_step_0(float2 totals_2, float4 scales_6, float3 given_1)
{
    float sum_0 = totals_2.x * scales_6.x;
    bool _S75 = has_two_groups_0();
    float sum_1;
    if(_S75)
    {
        sum_1 = fma(totals_2.y, scales_6.z, sum_0);
    }
    else
    {
        sum_1 = sum_0;
    }
    float sum_2 = sum_1 * given_1.x;
    if(kHasMins_0 == int(0))
    {
        return sum_2;
    }
    if(_S75)
    {
        float _S76 = given_1.z;
        sum_1 = fma(scales_6.w, given_1.y - _S76, fma(scales_6.y, _S76, sum_2));
    }
    else
    {
        sum_1 = fma(scales_6.y, given_1.y, sum_2);
    }
    return sum_1;
}
void add_steps_0(array<float4, int(4)> thread* sums_1, int tokens_4, int thread_4, KernelContext_0 thread* kernelContext_9)
{
    int band_0 = int(0);
    for(;;)
    {
        if(band_0 < int(4))
        {
        }
        else
        {
            break;
        }
        int row_10 = band_0 * int(16) + thread_4 % int(16);
        uint4 _S77 = (*kernelContext_9->weights_0)[int(0)][int(0)][row_10];
        uint4 _S78 = (*kernelContext_9->weights_0)[int(0)][int(1)][row_10];
        uint4 _S79 = (*kernelContext_9->weights_0)[int(0)][int(2)][row_10];
        uint4 _S80 = (*kernelContext_9->weights_0)[int(0)][int(3)][row_10];
        float4 _S81 = (*kernelContext_9->weight_scales_0)[int(0)][row_10];
        float4 _S82 = (*kernelContext_9->weight_scales_0)[int(1)][row_10];
        int run_0 = int(0);
        for(;;)
        {
            if(run_0 < int(4))
            {
            }
            else
            {
                break;
            }
            int _S83 = run_0 * int(16);
            if(_S83 < tokens_4)
            {
                int token_7 = _S83 + thread_4 / int(16);
                float4 totals_3;
                if(has_floats_0())
                {
                    float _S84 = total_of_halves_0(int(0), row_10, token_7, kernelContext_9);
                    float _S85 = total_of_halves_0(int(1), row_10, token_7, kernelContext_9);
                    totals_3 = float4(_S84, 0.0f, _S85, 0.0f);
                }
                else
                {
                    thread array<uint4, int(4)> _S86;
                    _S86[int(0)] = _S77;
                    _S86[int(1)] = _S78;
                    _S86[int(2)] = _S79;
                    _S86[int(3)] = _S80;
                    float4 _S87 = totals_of_bytes_0(&_S86, token_7, kernelContext_9);
                    totals_3 = _S87;
                }
                (*sums_1)[run_0][band_0] = (*sums_1)[run_0][band_0] + (scaled_step_0(totals_3.xy, _S81, (*kernelContext_9->token_scales_0)[int(0)][token_7]) + scaled_step_0(totals_3.zw, _S82, (*kernelContext_9->token_scales_0)[int(1)][token_7]));
            }
            run_0 = run_0 + int(1);
        }
        band_0 = band_0 + int(1);
    }
    return;
}
float or_else_0(float device* numbers_0, int index_3, float absent_0)
{
    float _S88;
    if(numbers_0 != nullptr)
    {
        _S88 = *(numbers_0 + index_3);
    }
    else
    {
        _S88 = absent_0;
    }
    return _S88;
}
float sigmoid_0(float x_0)
{
    float _S89;
    if(x_0 < -80.0f)
    {
        _S89 = -80.0f;
    }
    else
    {
        _S89 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S89));
}
float silu_0(float x_1)
{
    return x_1 * sigmoid_0(x_1);
}
float soft_cap_0(float x_2, float limit_1)
{
    return limit_1 * (2.0f * sigmoid_0(2.0f * x_2 / limit_1) - 1.0f);
}
float normal_share_below_0(float x_3)
{
    float t_0 = 1.0f / (1.0f + 0.23164187371730804f * abs(x_3));
    float tail_0 = 0.5f * (t_0 * (0.25482958555221558f + t_0 * (-0.2844967246055603f + t_0 * (1.42141377925872803f + t_0 * (-1.45315206050872803f + t_0 * 1.06140542030334473f))))) * exp(-0.5f * x_3 * x_3);
    float _S90;
    if(x_3 < 0.0f)
    {
        _S90 = tail_0;
    }
    else
    {
        _S90 = 1.0f - tail_0;
    }
    return _S90;
}
float softplus_0(float x_4)
{
    float _S91;
    if(x_4 > 20.0f)
    {
        _S91 = x_4;
    }
    else
    {
        if(x_4 < -8.0f)
        {
            _S91 = exp(x_4);
        }
        else
        {
            _S91 = log(1.0f + exp(x_4));
        }
    }
    return _S91;
}
float at_most_0(float x_5, float limit_2)
{
    float _S92;
    if(x_5 > limit_2)
    {
        _S92 = limit_2;
    }
    else
    {
        _S92 = x_5;
    }
    return _S92;
}
float clamped_0(float x_6, float limit_3)
{
    return - at_most_0(- at_most_0(x_6, limit_3), limit_3);
}
float activate_0(float x_7, const ActivationArgs_0 thread* activation_1)
{
    float _S93 = activation_1->limit_0;
    switch(activation_1->kind_0)
    {
    case int(1):
        {
            return silu_0(x_7);
        }
    case int(2):
        {
            return x_7 * sigmoid_0(x_7 * (x_7 * x_7 * 0.07135481387376785f + 1.59576916694641113f));
        }
    case int(3):
        {
            return sigmoid_0(x_7);
        }
    case int(4):
        {
            return soft_cap_0(x_7, _S93);
        }
    case int(5):
        {
            return soft_cap_0(x_7, _S93) * sigmoid_0(x_7);
        }
    case int(6):
        {
            return x_7 * normal_share_below_0(x_7);
        }
    case int(7):
        {
            float _S94;
            if(x_7 < 0.0f)
            {
                _S94 = 0.0f;
            }
            else
            {
                _S94 = x_7 * x_7;
            }
            return _S94;
        }
    case int(8):
        {
            return softplus_0(x_7);
        }
    case int(9):
        {
            return clamped_0(x_7, _S93);
        }
    case int(10):
        {
            return silu_0(at_most_0(x_7, _S93));
        }
    case int(11):
        {
            float _S95 = at_most_0(x_7, _S93);
            return _S95 * sigmoid_0(1.70200002193450928f * _S95);
        }
    case int(12):
        {
            return clamped_0(x_7, _S93) + 1.0f;
        }
    default:
        {
            return x_7;
        }
    }
}
float device* row_of_0(const Rows_0 thread* rows_3, int row_11)
{
    return rows_3->data_2 + long(row_11) * rows_3->stride_0;
}
void BlockWork_finish_0(const BlockWork_0 thread* this_5, int token_8, int row_12, float2 sums_2)
{
    bool _S96;
    if(token_8 >= (this_5->tokens_0))
    {
        _S96 = true;
    }
    else
    {
        _S96 = row_12 >= (this_5->job_0->rows_1);
    }
    if(_S96)
    {
        return;
    }
    int which_0 = int(0);
    float result_1 = 1.0f;
    for(;;)
    {
        JobArgs_0 device* _S97 = this_5->job_0;
        if(which_0 < (this_5->job_0->operand_count_0))
        {
        }
        else
        {
            break;
        }
        float _S98;
        if(which_0 == int(0))
        {
            _S98 = sums_2.x;
        }
        else
        {
            _S98 = sums_2.y;
        }
        float _S99 = (&_S97->operands_0[which_0])->scale_1;
        int _S100 = this_5->expert_0;
        float _S101 = or_else_0((&_S97->operands_0[which_0])->expert_scales_0, this_5->expert_0, 1.0f);
        float x_8 = _S98 * (_S99 * _S101);
        float _S102 = or_else_0((&_S97->operands_0[which_0])->bias_0, _S100 * (&_S97->operands_0[which_0])->bias_stride_0 + row_12, 0.0f);
        float _S103 = x_8 + _S102;
        thread ActivationArgs_0 _S104 = (&_S97->operands_0[which_0])->activation_0;
        float _S105 = activate_0(_S103, &_S104);
        float result_2 = result_1 * _S105;
        which_0 = which_0 + int(1);
        result_1 = result_2;
    }
    int _S106 = BlockWork_output_row_0(this_5, token_8);
    int column_0 = this_5->expert_0 * this_5->job_0->head_stride_0 + row_12;
    if(((&this_5->job_0->addend_0)->data_2) != nullptr)
    {
        thread Rows_0 _S107 = this_5->job_0->addend_0;
        float device* _S108 = row_of_0(&_S107, _S106);
        result_1 = result_1 + *(_S108 + column_0);
    }
    if(((&this_5->job_0->factor_0)->data_2) != nullptr)
    {
        thread Rows_0 _S109 = this_5->job_0->factor_0;
        float device* _S110 = row_of_0(&_S109, _S106);
        result_1 = result_1 * *(_S110 + column_0);
    }
    thread Rows_0 _S111 = (&this_5->job_0->out_0)->rows_0;
    float device* _S112 = row_of_0(&_S111, _S106);
    *(_S112 + column_0) = result_1;
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    int chunk_6;
    int step_11;
    int _S113;
    thread KernelContext_0 kernelContext_10;
    (&kernelContext_10)->constants_0 = constants_1;
    threadgroup array<array<uint, int(256)>, int(2)> level_pairs_1;
    (&kernelContext_10)->level_pairs_0 = &level_pairs_1;
    threadgroup array<array<float4, int(64)>, int(2)> weight_scales_1;
    (&kernelContext_10)->weight_scales_0 = &weight_scales_1;
    threadgroup array<array<array<uint4, int(64)>, int(4)>, int(4)> weights_3;
    (&kernelContext_10)->weights_0 = &weights_3;
    threadgroup array<array<float3, int(64)>, int(2)> token_scales_1;
    (&kernelContext_10)->token_scales_0 = &token_scales_1;
    threadgroup array<array<array<uint4, int(64)>, int(4)>, int(2)> inputs_6;
    (&kernelContext_10)->inputs_2 = &inputs_6;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    BlockWork_0 _S114 = BlockWork_x24init_0(int3(block_1), &kernelContext_10);
    if((_S114.tokens_0) <= int(0))
    {
        return;
    }
    thread BlockWork_0 _S115 = _S114;
    BlockWork_share_levels_0(&_S115, sv_groupindex_0, &kernelContext_10);
    int block_rows_0 = int(64) / _S114.job_0->operand_count_0;
    int operand_5 = sv_groupindex_0 / int(4) / block_rows_0;
    int _S116 = _S114.block_0 * block_rows_0;
    int _S117 = sv_groupindex_0 / int(4) % block_rows_0;
    int _S118 = _S116 + _S117 / int(16) * int(16);
    thread BlockWork_0 _S119 = _S114;
    ulong _S120 = BlockWork_band_at_0(&_S119, operand_5, _S118);
    ushort device* _S121 = (&(&(&_S114.job_0->operands_0[operand_5])->matrix_0)->tables_0)->codebook_0;
    int _S122 = sv_groupindex_0 / int(4);
    thread BlockWork_0 _S123 = _S114;
    ulong _S124 = BlockWork_inputs_of_0(&_S123, _S122);
    bool _S125 = (sv_groupindex_0 / int(4) / int(16) * int(16)) < (_S114.tokens_0);
    int _S126 = _S114.job_0->chunks_0;
    int _S127 = _S114.job_0->segment_chunks_0;
    float4 _S128 = float4(0.0f) ;
    thread array<float4, int(4)> totals_4;
    totals_4[int(0)] = _S128;
    totals_4[int(1)] = _S128;
    totals_4[int(2)] = _S128;
    totals_4[int(3)] = _S128;
    int begin_0 = int(0);
    for(;;)
    {
        if(begin_0 < _S126)
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(4)> sums_3;
        sums_3[int(0)] = _S128;
        sums_3[int(1)] = _S128;
        sums_3[int(2)] = _S128;
        sums_3[int(3)] = _S128;
        chunk_6 = begin_0;
        for(;;)
        {
            int _S129 = begin_0 + _S127;
            _S113 = _S129;
            if(chunk_6 < (min(_S129, _S126)))
            {
            }
            else
            {
                break;
            }
            ulong own_1 = _S120 + ulong(chunk_6 * kChunkBytes_0);
            Piece_0 _S130 = Piece_x24init_0(own_1, sv_groupindex_0 / int(4) % int(16), sv_groupindex_0 % int(4));
            step_11 = int(0);
            for(;;)
            {
                if(step_11 < int(4))
                {
                }
                else
                {
                    break;
                }
                thread Piece_0 _S131 = _S130;
                stage_weights_0(own_1, &_S131, step_11, sv_groupindex_0, operand_5, _S121, &kernelContext_10);
                if(_S125)
                {
                    stage_inputs_0(_S124 + ulong(chunk_6 * input_chunk_bytes_0()), step_11, sv_groupindex_0, &kernelContext_10);
                }
                threadgroup_barrier(mem_flags::mem_threadgroup);
                add_steps_0(&sums_3, _S114.tokens_0, sv_groupindex_0, &kernelContext_10);
                threadgroup_barrier(mem_flags::mem_threadgroup);
                step_11 = step_11 + int(2);
            }
            chunk_6 = chunk_6 + int(1);
        }
        step_11 = int(0);
        for(;;)
        {
            if(step_11 < int(4))
            {
            }
            else
            {
                break;
            }
            totals_4[step_11] = totals_4[step_11] + sums_3[step_11];
            step_11 = step_11 + int(1);
        }
        begin_0 = _S113;
    }
    chunk_6 = int(0);
    for(;;)
    {
        int _S132 = chunk_6 * int(16);
        if(_S132 < (_S114.tokens_0))
        {
        }
        else
        {
            break;
        }
        float4 own_2 = totals_4[int(0)];
        totals_4[int(0)] = totals_4[int(1)];
        totals_4[int(1)] = totals_4[int(2)];
        totals_4[int(2)] = totals_4[int(3)];
        totals_4[int(3)] = own_2;
        int _S133 = sv_groupindex_0 % int(16);
        float4 own_3 = own_2;
        step_11 = _S133;
        for(;;)
        {
            if(step_11 < block_rows_0)
            {
            }
            else
            {
                break;
            }
            int _S134 = _S132 + sv_groupindex_0 / int(16);
            int _S135 = _S116 + step_11;
            float2 _S136 = own_3.xz;
            thread BlockWork_0 _S137 = _S114;
            BlockWork_finish_0(&_S137, _S134, _S135, _S136);
            float4 _S138 = own_3.yzwx;
            int row_13 = step_11 + int(16);
            own_3 = _S138;
            step_11 = row_13;
        }
        chunk_6 = chunk_6 + int(1);
    }
    return;
}
